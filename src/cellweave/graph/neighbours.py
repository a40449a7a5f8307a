"""Nearest neighbours."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors


class Neighbours(NamedTuple):
    """Points by neighbours, nearest first. No point is its own neighbour."""

    distances: np.ndarray
    indices: np.ndarray

    def nearest(self, k: int) -> "Neighbours":
        return Neighbours(self.distances[:, :k], self.indices[:, :k])


def find_neighbours(points: np.ndarray, k: int, queries: np.ndarray | None = None) -> Neighbours:
    """The ``k`` nearest points to each query, or to each point; all of them if there are fewer."""
    search = NearestNeighbors(
        n_neighbors=min(k, len(points) - (queries is None)), algorithm="brute"
    )
    return Neighbours(*search.fit(points).kneighbors(queries))


def nearest_neighbours(points: np.ndarray, k: int) -> np.ndarray:
    return find_neighbours(points, k).indices
