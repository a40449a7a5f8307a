"""Low-dimensional views of cells."""

import numpy as np
from openTSNE import TSNE
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors
from scipy import sparse
from sklearn.decomposition import PCA

from cellweave.graph.neighbours import Neighbours, find_neighbours

MAP_NEIGHBOURS = 60
_PERPLEXITY = 25
_FOLLOWED = 5
# Barnes-Hut is quicker below this many points, and interpolation on a grid above.
_GRID_POINTS = 2500


def sample_rows(n_cells: int, seed: int, most: int = 3000) -> np.ndarray:
    """The cells that a report shows or scores, so that it stays quick on any input."""
    return np.sort(np.random.default_rng(seed).permutation(n_cells)[:most])


def principal_components(log_expression: sparse.csr_matrix, seed: int, n: int = 30) -> np.ndarray:
    if not (log_expression != log_expression[np.zeros(log_expression.shape[0], int)]).nnz:
        return np.zeros((log_expression.shape[0], 2))  # identical cells have no components
    n = min(n, min(log_expression.shape) - 1)
    return PCA(n, svd_solver="arpack", random_state=seed).fit_transform(log_expression)


def leaders(points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """For each point, the places in ``fitted`` of its five nearest; its own, if it has one."""
    places = np.zeros((len(points), _FOLLOWED), int)
    places[fitted] = np.arange(len(fitted))[:, None]
    if len(rest := np.delete(np.arange(len(points)), fitted)):
        places[rest] = find_neighbours(points[fitted], _FOLLOWED, points[rest]).indices
    return places


def extended_map(of_fitted: np.ndarray, places: np.ndarray) -> np.ndarray:
    # The median stays within one island, where the mean would fall between two.
    return np.median(of_fitted[places], axis=1)


def tsne_map(points: np.ndarray, seed: int, neighbours: Neighbours | None = None) -> np.ndarray:
    """A t-SNE map, which shows groups but not the distances between them.

    ``neighbours`` spares a search, if it holds ``MAP_NEIGHBOURS`` or more.
    """
    if len(points) < 4 or not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2))
    near = (neighbours or find_neighbours(points, MAP_NEIGHBOURS)).nearest(MAP_NEIGHBOURS)
    # The search for each point's bandwidth has a fixed range, so it needs distances near 1.
    distances = near.distances / (near.distances.mean() or 1)
    affinities = PerplexityBasedNN(
        perplexity=max(1, _PERPLEXITY * distances.shape[1] / MAP_NEIGHBOURS),
        knn_index=PrecomputedNeighbors(near.indices, distances),
    )
    tsne = TSNE(
        early_exaggeration_iter=50,
        n_iter=300,
        final_momentum=0.9,
        negative_gradient_method="bh" if len(points) < _GRID_POINTS else "fft",
        theta=0.7,
        ints_in_interval=1.5,
        initialization="pca" if points.shape[1] > 1 else "random",
        random_state=seed,
    )
    return np.array(tsne.fit(points, affinities=affinities))
