"""A connected group of cells, and the directions that lead along it."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, laplacian
from scipy.sparse.linalg import SuperLU, splu
from scipy.stats import rankdata

from cellweave.graph.neighbours import Neighbours, find_neighbours
from cellweave.methods.velocity.graph import unit
from cellweave.methods.velocity.moments import averaging

_NEAR, _WIDE = 30, 100
_SHORTEST_PATH_WEIGHT = 2


def neighbourhood(points: np.ndarray, most: int = _NEAR) -> Neighbours:
    return find_neighbours(points, int(np.clip(len(points) // 10, 5, most)))


def connected_groups(points: np.ndarray) -> np.ndarray:
    near = neighbourhood(points)
    return connected_components(near.links(), directed=False)[1]


class Manifold:
    """Directions are cells by the dimensions of ``points``."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.wide = points, neighbourhood(points, _WIDE)
        self.near = self.wide.nearest(_NEAR)
        self.average = averaging(self.near)

    def along(self, vectors: np.ndarray) -> np.ndarray:
        """The part of the local mean of ``vectors`` in which the cells around them vary."""
        around = self.points[self.wide.indices]
        around -= around.mean(1, keepdims=True)
        covariance = around.mT @ around
        covariance /= np.linalg.norm(covariance, axis=(1, 2), keepdims=True) + 1e-12
        return (covariance @ vectors[self.wide.indices].mean(1)[..., None])[..., 0]

    def uphill(self, values: np.ndarray) -> np.ndarray:
        """The direction in which ``values`` rise. It fades where a cell's neighbours are level."""
        covariance, variance = self._covariance(values)
        return self.average @ (unit(covariance) * (variance > 1e-6 * values.var()))

    def rate(self, time: np.ndarray) -> np.ndarray:
        """How fast each coordinate changes with ``time``."""
        covariance, variance = self._covariance(time)
        damped = variance + 0.1 * np.median(variance) + 1e-12
        return (self.average @ (covariance / damped)).astype(np.float32)

    def potential(self, sources: np.ndarray) -> np.ndarray:
        """Ranks, from 0 to 1, along a current that enters at ``sources`` and leaves everywhere."""
        return rankdata(self._solver.solve(1 / len(sources) - sources / sources.sum())) / len(
            sources
        )

    def resistances(self, places: np.ndarray) -> np.ndarray:
        """Between places, which are weights on the cells. Across a dense pool it is small."""
        places = places / places.sum(1, keepdims=True) - 1 / len(self.points)
        voltages = places @ self._solver.solve(places.T)
        own = voltages.diagonal()
        return own[:, None] + own - 2 * voltages

    def outward(self, sources: np.ndarray) -> np.ndarray:
        """Unit directions away from ``sources``, which are weights on the cells.

        A current ignores shortcuts through a few doublets, but passes small branches by. Shortest
        paths do the opposite, so they count where they agree with it.
        """
        current = self.uphill(self.potential(sources))
        starts, edges = np.flatnonzero(sources == sources.max()), self.near.distances + 1e-9
        lengths = dijkstra(self.near.matrix(edges), directed=False, indices=starts, min_only=True)
        paths = self.uphill(np.nan_to_num(lengths, posinf=0))
        agrees = (current * paths).sum(1, keepdims=True) > 0
        return unit(current + _SHORTEST_PATH_WEIGHT * paths * agrees)

    def _covariance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Around each cell: of ``values`` with the coordinates, and with themselves."""
        values = values[:, None].astype(np.float64)
        mean = self.average @ values
        covariance = self.average @ (self.points * values) - self._centres * mean
        return covariance, self.average @ np.square(values) - np.square(mean)

    @cached_property
    def _centres(self) -> np.ndarray:
        return self.average @ self.points.astype(np.float64)

    @cached_property
    def _solver(self) -> SuperLU:
        links = self.near.links()
        system = laplacian(links + links.T) + 1e-6 * sparse.identity(len(self.points))
        return splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
