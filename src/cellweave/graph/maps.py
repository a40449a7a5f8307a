"""Low-dimensional views of cells."""

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE


def principal_components(log_expression: sparse.csr_matrix, seed: int, n: int = 30) -> np.ndarray:
    if not (log_expression != log_expression[np.zeros(log_expression.shape[0], int)]).nnz:
        return np.zeros((log_expression.shape[0], 2))  # identical cells have no components
    n = min(n, min(log_expression.shape) - 1)
    return PCA(n, svd_solver="arpack", random_state=seed).fit_transform(log_expression)


def tsne_map(points: np.ndarray, seed: int) -> np.ndarray:
    """A short t-SNE run: enough to show groups, though not the distances between them."""
    perplexity = min(30, (len(points) - 1) / 3)
    init = "pca" if points.shape[1] > 1 and np.ptp(points, axis=0).any() else "random"
    tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.7, init=init, random_state=seed)
    return tsne.fit_transform(points)
