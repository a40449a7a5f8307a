"""Nearest neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


class Neighbours(NamedTuple):
    """Points by neighbours, nearest first. No point is its own neighbour."""

    distances: np.ndarray
    indices: np.ndarray

    def nearest(self, k: int) -> "Neighbours":
        return Neighbours(self.distances[:, :k], self.indices[:, :k])

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """Points by points, from a value for each neighbour."""
        n_points, k = self.indices.shape
        entries = values.flatten(), self.indices.flatten(), k * np.arange(n_points + 1)
        return sparse.csr_matrix(entries, (n_points, n_points))


def find_neighbours(points: np.ndarray, k: int, queries: np.ndarray | None = None) -> Neighbours:
    """The ``k`` nearest points to each query, or to each point; all of them if there are fewer."""
    search = NearestNeighbors(
        n_neighbors=min(k, len(points) - (queries is None)), algorithm="brute"
    )
    return Neighbours(*search.fit(points).kneighbors(queries))


def nearest_neighbours(points: np.ndarray, k: int) -> np.ndarray:
    return find_neighbours(points, k).indices
