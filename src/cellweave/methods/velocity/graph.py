"""The velocity graph, and what follows from it: arrows, one time for each cell, and CBDir."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import cg
from scipy.special import softmax

from cellweave.data.large.tables import Table, is_on_disk
from cellweave.graph.neighbours import Neighbours
from cellweave.methods.velocity.moment_table import dense
from cellweave.training.minibatches import chunks

SHARPNESS = 10
_CHUNK_VALUES = 2**18
_READ_CELLS = 10_000
_AGAINST_ON_A_CYCLE = 0.12


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


@dataclass(frozen=True)
class VelocityGraph:
    """For each neighbour, the centred cosine of the cell's velocity with the step towards it."""

    neighbours: Neighbours
    cosines: np.ndarray

    @classmethod
    def of(cls, velocity: Table, spliced: Table, neighbours: Neighbours) -> Self:
        cosines = np.empty(neighbours.indices.shape, np.float32)
        if is_on_disk(spliced):
            # Neighbours lie anywhere in the file. Half the precision is plenty for a step.
            held = np.empty(spliced.shape, np.float16)
            for start in range(0, len(held), _READ_CELLS):
                held[start : start + _READ_CELLS] = spliced[start : start + _READ_CELLS]
            spliced = held
        means = spliced.mean(1, dtype=np.float32)
        for rows in _chunks(neighbours, spliced.shape[1]):
            near = neighbours.indices[rows]
            steps, arrows = dense(spliced[near]), velocity[rows[0] : rows[-1] + 1]
            steps -= (spliced[rows] - means[rows, None])[:, None]
            steps -= means[near, None]
            heading = unit(arrows - arrows.mean(1, keepdims=True))
            sizes = np.sqrt(np.einsum("cng,cng->cn", steps, steps))
            cosines[rows] = (steps @ heading[..., None])[..., 0] / np.maximum(sizes, 1e-20)
        return cls(neighbours, cosines.clip(-1, 1))

    @cached_property
    def _preference(self) -> np.ndarray:
        """The chance of moving to each neighbour, less an even chance, which points to crowds."""
        return softmax(SHARPNESS * self.cosines, axis=1) - 1 / self.cosines.shape[1]

    def arrows(self, layout: np.ndarray) -> np.ndarray:
        """Each cell's expected unit step in ``layout``."""
        parts = [
            np.einsum("cn,cnd->cd", self._preference[rows], self._steps(layout, rows))
            for rows in _chunks(self.neighbours, layout.shape[1])
        ]
        return np.concatenate(parts).astype(np.float32)

    def time(self) -> np.ndarray:
        """From 0 to 1: the times whose differences best match the progress along each edge.

        So time cannot run against the arrows, except on a cycle. Each connected group starts at 0.
        """
        neighbours = self.neighbours
        links = neighbours.links()
        progress = neighbours.matrix(self.cosines * neighbours.distances.astype(np.float64))
        gained = np.asarray(progress.sum(0)).ravel() - np.asarray(progress.sum(1)).ravel()
        system = laplacian(links + links.T).tocsr()
        scaling = sparse.diags(1 / system.diagonal())
        time = cg(system, gained, rtol=1e-5, maxiter=3000, M=scaling)[0]
        n_groups, groups = connected_components(links, directed=False)
        starts = np.full(n_groups, np.inf)
        np.minimum.at(starts, groups, time)
        time -= starts[groups]
        return (time / (time.max() or 1)).astype(np.float32)

    def is_cycle(self) -> bool:
        """Whether many arrows run against the best order of the cells. On a path, none does."""
        time = self.time()
        drift = (self._preference * (time[self.neighbours.indices] - time[:, None])).sum(1)
        return bool(np.mean(drift < 0) > _AGAINST_ON_A_CYCLE)

    def cbdir(
        self, layout: np.ndarray, labels: np.ndarray, transitions: list[list[str]]
    ) -> list[float]:
        """For each transition, the mean cosine of the arrows with the steps that cross it.

        It is NaN where no cell of the first label has a neighbour of the second.
        """
        arrows, scores = unit(self.arrows(layout)), []
        for source, target in transitions:
            crossing = (labels == target)[self.neighbours.indices] & (labels == source)[:, None]
            rows = np.flatnonzero(crossing.any(1))
            cosines = np.einsum("cd,cnd->cn", arrows[rows], self._steps(layout, rows))
            by_cell = (cosines * crossing[rows]).sum(1) / crossing[rows].sum(1)
            scores.append(float(by_cell.mean()) if len(rows) else np.nan)
        return scores

    def _steps(self, layout: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return unit(layout[self.neighbours.indices[rows]] - layout[rows, None])


def stored_neighbours(distances: sparse.csr_matrix) -> Neighbours:
    """From a graph such as scanpy's, which has the same number of neighbours in each row."""
    shape = distances.shape[0], -1
    return Neighbours(distances.data.reshape(shape), distances.indices.reshape(shape))


def _chunks(neighbours: Neighbours, width: int) -> list[np.ndarray]:
    n_cells, k = neighbours.indices.shape
    return chunks(np.arange(n_cells), max(1, _CHUNK_VALUES // (k * width)))
