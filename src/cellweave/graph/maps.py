"""Low-dimensional views of cells."""

import logging

import numpy as np
from openTSNE import TSNE
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors
from scipy import sparse
from sklearn.decomposition import PCA

from cellweave.graph.clusters import umap_weights
from cellweave.graph.neighbours import Neighbours, find_neighbours
from cellweave.graph.umap import umap_layout

# It warns of any start that is already spread out, as a finished map is.
logging.getLogger("openTSNE.tsne").setLevel(logging.ERROR)

MAP_NEIGHBOURS = 60
# scanpy's 15 count the cell itself.
GRAPH_NEIGHBOURS = 14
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


def among_fitted(points: np.ndarray, fitted: np.ndarray, of_fitted: Neighbours) -> Neighbours:
    """Every point's nearest ``fitted`` ones, as places there. ``of_fitted`` holds their own."""
    own, rest = of_fitted.nearest(GRAPH_NEIGHBOURS), np.delete(np.arange(len(points)), fitted)
    if not len(rest):
        return own
    others = find_neighbours(points[fitted], own.indices.shape[1], points[rest])
    order = np.argsort(np.concatenate([fitted, rest]))
    return Neighbours(*(np.vstack(parts)[order] for parts in zip(own, others, strict=True)))


def leaders(near: Neighbours, fitted: np.ndarray) -> np.ndarray:
    """For each point, the places in ``fitted`` of its five nearest; its own, if it has one."""
    places = near.indices[:, :_FOLLOWED].copy()
    places[fitted] = np.arange(len(fitted))[:, None]
    return places


def extended_map(of_fitted: np.ndarray, places: np.ndarray) -> np.ndarray:
    # The median stays within one island, where the mean would fall between two.
    return np.median(of_fitted[places], axis=1)


def umap_map(points: np.ndarray, seed: int, neighbours: Neighbours | None = None) -> np.ndarray:
    """A UMAP, which shows groups but not the distances between them."""
    if _is_flat(points):
        return np.zeros((len(points), 2), np.float32)
    near = (neighbours or find_neighbours(points, GRAPH_NEIGHBOURS)).nearest(GRAPH_NEIGHBOURS)
    start = PCA(2, random_state=seed).fit_transform(np.pad(points, [(0, 0), (0, 1)]))
    return umap_layout(umap_weights(near), start, seed)


def _is_flat(points: np.ndarray) -> bool:
    return len(points) < 4 or not np.ptp(points, axis=0).any()


def tsne_map(
    points: np.ndarray,
    seed: int,
    neighbours: Neighbours | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """A t-SNE map. From another map of the points as its ``start``, it needs few steps."""
    if _is_flat(points):
        return np.zeros((len(points), 2))
    near = (neighbours or find_neighbours(points, MAP_NEIGHBOURS)).nearest(MAP_NEIGHBOURS)
    # The search for each point's bandwidth has a fixed range, so it needs distances near 1.
    distances = near.distances / (near.distances.mean() or 1)
    affinities = PerplexityBasedNN(
        perplexity=max(1, _PERPLEXITY * distances.shape[1] / MAP_NEIGHBOURS),
        knn_index=PrecomputedNeighbors(near.indices, distances),
    )
    tsne = TSNE(
        early_exaggeration_iter=50 if start is None else 0,
        n_iter=300 if start is None else 60,
        final_momentum=0.9,
        negative_gradient_method="bh" if len(points) < _GRID_POINTS else "fft",
        theta=0.7,
        ints_in_interval=1.5,
        random_state=seed,
    )
    first = start if start is not None else "pca" if points.shape[1] > 1 else "random"
    return np.array(tsne.fit(points, affinities=affinities, initialization=first))
