"""Clusters: Leiden on a neighbour graph, and k-means."""

import random
import warnings
from typing import Literal

import igraph
import leidenalg
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from cellweave.graph.neighbours import Neighbours

_BISECTIONS = 30


def kmeans(points: np.ndarray, k: int, seed: int, restarts: int = 4) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # identical cells give fewer clusters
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


def leiden(
    weights: sparse.csr_matrix,
    *,
    resolution: float,
    flavor: Literal["igraph", "leidenalg"],
    n_iterations: int | None,
    seed: int,
) -> np.ndarray:
    """Each point's cluster, numbered from the largest. Without ``n_iterations``, to convergence."""
    edges = sparse.triu(weights).tocoo()
    graph = igraph.Graph(weights.shape[0], np.column_stack([edges.row, edges.col]))
    if flavor == "leidenalg":
        partition = leidenalg.find_partition(
            graph,
            leidenalg.RBConfigurationVertexPartition,
            weights=edges.data.tolist(),
            resolution_parameter=resolution,
            n_iterations=n_iterations or -1,
            seed=seed % 2**31,
        )
    else:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            partition = graph.community_leiden(
                "modularity", edges.data.tolist(), resolution, n_iterations=n_iterations or -1
            )
        finally:
            igraph.set_random_number_generator(random)
    membership = np.array(partition.membership)
    return np.argsort(np.argsort(-np.bincount(membership), kind="stable"))[membership]
