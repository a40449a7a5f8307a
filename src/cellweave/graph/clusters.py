"""k-means, and the edge weights that Leiden clusters on."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from cellweave.graph.neighbours import Neighbours

_BISECTIONS = 30


def kmeans(points: np.ndarray, k: int, seed: int, restarts: int = 4) -> np.ndarray:
    # Identical cells give fewer clusters.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return KMeans(k, n_init=restarts, random_state=seed).fit_predict(points)


def umap_weights(neighbours: Neighbours) -> sparse.csr_matrix:
    """UMAP's symmetric edge weights, which scanpy clusters on.

    Importing umap-learn for this would take longer than the whole clustering.
    """
    distances = neighbours.distances.astype(np.float64)
    k = distances.shape[1]
    nearest = np.min(distances, axis=1, keepdims=True, where=distances > 0, initial=distances.max())
    beyond = np.maximum(distances - nearest, 0)
    # Each point's bandwidth makes its weights sum to log2 of its neighbours, itself counted.
    low = np.maximum(1e-3 * distances.mean(1, keepdims=True), 1e-12)
    high = 1e5 * low
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        weights = np.exp(-beyond / middle)
        too_wide = weights.sum(1, keepdims=True) > np.log2(k + 1)
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    directed = neighbours.matrix(weights)
    return directed + directed.T - directed.multiply(directed.T)


def scanpy_graph(neighbours: Neighbours) -> tuple[dict[str, sparse.csr_matrix], dict[str, Any]]:
    """What scanpy keeps in ``obsp``, and in ``uns["neighbors"]``."""
    # A stored zero would be taken for no edge.
    distances = neighbours.matrix(np.maximum(neighbours.distances, 1e-9))
    slots = {"distances": distances, "connectivities": umap_weights(neighbours).astype(np.float32)}
    options = {
        "n_neighbors": neighbours.indices.shape[1] + 1,
        "method": "umap",
        "metric": "euclidean",
    }
    return slots, {f"{name}_key": name for name in slots} | {"params": options}
