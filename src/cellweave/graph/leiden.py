"""Leiden clusters on a neighbour graph. igraph is slow to import, so only this module does."""

import random
import threading
from typing import Literal

import igraph
import leidenalg
import numpy as np
from scipy import sparse

# igraph has one generator for all threads.
_GENERATOR = threading.Lock()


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
        _GENERATOR.acquire()
        try:
            igraph.set_random_number_generator(random.Random(seed))
            partition = graph.community_leiden(
                "modularity", edges.data.tolist(), resolution, n_iterations=n_iterations or -1
            )
        finally:
            igraph.set_random_number_generator(random)
            _GENERATOR.release()
    membership = np.array(partition.membership)
    return np.argsort(np.argsort(-np.bincount(membership), kind="stable"))[membership]
