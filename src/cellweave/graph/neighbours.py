"""Nearest neighbours."""

from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

# Up to about 20,000 cells, an exact search takes seconds.
_EXACT_PAIRS = 4e8
_FEW_POINTS = 5000
_CANDIDATES = 64


class Neighbours(NamedTuple):
    """Points by neighbours, nearest first. No point is its own neighbour."""

    distances: np.ndarray
    indices: np.ndarray

    def nearest(self, k: int) -> Neighbours:
        return Neighbours(self.distances[:, :k], self.indices[:, :k])

    def links(self) -> sparse.csr_matrix:
        """Points by points, with a 1 for each neighbour."""
        return self.matrix(np.ones(self.indices.shape))

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """Points by points, from a value for each neighbour."""
        n_points, k = self.indices.shape
        entries = values.flatten(), self.indices.flatten(), k * np.arange(n_points + 1)
        return sparse.csr_matrix(entries, (n_points, n_points))


def find_neighbours(points: np.ndarray, k: int, queries: np.ndarray | None = None) -> Neighbours:
    """The ``k`` nearest points to each query, or to each point; all of them if there are fewer."""
    k = min(k, len(points) - (queries is None))
    n_queries = len(points if queries is None else queries)
    if len(points) > _FEW_POINTS and len(points) * n_queries > _EXACT_PAIRS:
        return approximate_neighbours(points, k, queries)
    return exact_neighbours(points, k, queries)


def exact_neighbours(points: np.ndarray, k: int, queries: np.ndarray | None = None) -> Neighbours:
    search = NearestNeighbors(n_neighbors=k, algorithm="brute")
    return Neighbours(*search.fit(points).kneighbors(queries))


def approximate_neighbours(
    points: np.ndarray, k: int, queries: np.ndarray | None = None
) -> Neighbours:
    """From a graph index (HNSW). One thread builds it, so that it is the same every time."""
    from usearch.index import Index

    index = Index(ndim=points.shape[1], metric="l2sq", dtype="f32", expansion_search=_CANDIDATES)
    index.add(np.arange(len(points)), points.astype(np.float32), threads=1)
    asked, width = (points, k + 1) if queries is None else (queries, k)
    found: Any = index.search(asked.astype(np.float32), width, threads=cpu_count())
    distances, indices = np.sqrt(found.distances), found.keys.astype(np.intp)
    # Among many identical points, the graph can fall apart.
    if len(short := np.flatnonzero(found.counts < width)):
        distances[short], indices[short] = exact_neighbours(points, width, asked[short])
    if queries is None:
        others = indices != np.arange(len(points))[:, None]
        others[:, -1] &= ~others.all(1)
        distances, indices = (values[others].reshape(-1, k) for values in (distances, indices))
    return Neighbours(distances, indices)


def nearest_neighbours(points: np.ndarray, k: int) -> np.ndarray:
    return find_neighbours(points, k).indices
