"""Which of the ordinary cells a suspect cell resembles, whatever its depth; or that none does."""

import numpy as np
from scipy import sparse

from cellweave.data.columns import rows_by_group
from cellweave.data.large.streamed import Matrix
from cellweave.graph.clusters import kmeans
from cellweave.graph.neighbours import find_neighbours
from cellweave.training.minibatches import chunks

_MOST_CLUSTERED, _MOST_GROUPS = 10_000, 40
_CELLS_PER_KIND, _SUSPECTS_PER_GROUP = 60, 10
_CELLS_PER_PROFILE, _CHUNK_CELLS = 200, 4000
_BLEND_ITERATIONS = 30
# Fewer counts of a gene are not evidence.
_LEAST_COUNTS = 5


class Kinship:
    """Ordinary cells are dealt into kinds, and the suspects into groups of their own.

    Only the ``telling`` genes are compared.
    """

    def __init__(
        self,
        counts: Matrix,
        telling: np.ndarray,
        points: np.ndarray,
        ordinary: np.ndarray,
        suspects: np.ndarray,
    ) -> None:
        self._counts, self._telling, self._suspects = counts, telling, suspects
        self.kinds = _groups(points[ordinary], _CELLS_PER_KIND)
        self.groups = _groups(points[suspects], _SUSPECTS_PER_GROUP)
        profiles = self._pooled(ordinary, self.kinds) + 0.1
        self._profiles = profiles / profiles.sum(1, keepdims=True)

    def likeliest_kinds(self) -> np.ndarray:
        """For each suspect."""
        logs = np.log(self._profiles).T
        parts = chunks(self._suspects, _CHUNK_CELLS)
        return np.concatenate([(self._read(rows) @ logs).argmax(1) for rows in parts])

    def foreign_shares(self, fold: float) -> np.ndarray:
        """For each suspect, its group's share of counts ``fold`` times above any blend of kinds."""
        pooled = self._pooled(self._suspects, self.groups)
        weights = np.ones((len(pooled), len(self._profiles)), np.float32)
        for _ in range(_BLEND_ITERATIONS):
            weights *= (pooled / (weights @ self._profiles + 1e-12)) @ self._profiles.T
        is_foreign = pooled > fold * (weights @ self._profiles) + _LEAST_COUNTS
        return ((pooled * is_foreign).sum(1) / np.maximum(pooled.sum(1), 1))[self.groups]

    def _pooled(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        parts = (rows[own[:: -(-len(own) // _CELLS_PER_PROFILE)]] for own in rows_by_group(groups))
        return np.stack([self._read(part).sum(0).A1 for part in parts]).astype(np.float32)

    def _read(self, rows: np.ndarray) -> sparse.csr_matrix:
        return self._counts[rows][:, self._telling]


def _groups(points: np.ndarray, size: int) -> np.ndarray:
    some = points[:: -(-len(points) // _MOST_CLUSTERED)]
    groups = kmeans(some, min(-(-len(some) // size), _MOST_GROUPS), 0, restarts=1)
    centres = np.stack([some[rows].mean(0) for rows in rows_by_group(groups)])
    return np.unique(find_neighbours(centres, 1, points).indices[:, 0], return_inverse=True)[1]
