"""Where an embedding may have erased a real difference or left a batch effect, without labels.

It is held against the counts, less the batch effects that the shared states show.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from cellweave.data.columns import rows_by_group
from cellweave.graph.clusters import umap_weights
from cellweave.graph.groups import separations, side_means, side_sizes
from cellweave.graph.leiden import leiden
from cellweave.graph.neighbours import find_neighbours, nearest_neighbours
from cellweave.methods.hvae.scores import NEIGHBOURS, batch_mixing
from cellweave.methods.hvae.sharing import Join, Sharing

_FEW = 10
_JOINED_CELLS = 4000
# Standard deviations between states that no sound embedding confuses.
_UNLIKE = 5.0
_WELL_MIXED = 0.5
_WITNESSES = 4
# Foreign neighbours against chance, and how many more they have themselves if they are at an edge.
_LOPSIDED, _EDGE = 0.6, 0.05
# Of a state's variance: what is too small a difference to count, whatever the other states show.
_NEGLIGIBLE = 0.1


class Worst(NamedTuple):
    """The worst value of a measure, with the sampled cells that have it and their counterparts."""

    value: float
    cells: np.ndarray
    others: np.ndarray


class Audit:
    """``pca`` and ``embedding`` hold the cells that ``sharing`` sampled."""

    def __init__(self, sharing: Sharing, pca: np.ndarray, embedding: np.ndarray, seed: int) -> None:
        self.sharing, self._embedding, self._seed = sharing, embedding, seed
        self._corrected = sharing.space.project(sharing.corrected(np.arange(len(embedding))))
        self._aligned = self._corrected + sharing.moves
        self._states = self._clusters(self._aligned, 2)
        self._wider = find_neighbours(embedding, 2 * NEIGHBOURS)
        self._near = self._wider.indices[:, :NEIGHBOURS]
        self._near_before = nearest_neighbours(pca, NEIGHBOURS)

    def broad_states(self) -> np.ndarray:
        return self._clusters(self._aligned, 0.6)

    def crossed(self) -> Iterator[Worst]:
        """The share of a state's neighbours that other batches bring from other states.

        Its own batch's neighbours show how much of that any embedding has.
        """
        states, batches = self._states, self.sharing.batches
        is_foreign = batches[self._near] != batches[:, None]
        is_stray = states[self._near] != states[:, None]
        for rows in self._sizeable():
            foreign, stray = is_foreign[rows], is_stray[rows]
            usual = (stray & ~foreign).sum() / max(1, (~foreign).sum())
            excess = (stray & foreign).mean() - usual * foreign.mean()
            yield Worst(excess, rows, self._near[rows][stray & foreign])

    def scattered(self) -> Iterator[Worst]:
        """The share of a state's neighbours that are quite unlike it, beyond that in the counts."""
        is_unlike = separations(self._aligned, self._states) > _UNLIKE
        for rows in self._sizeable():
            unlike = is_unlike[self._states[rows[0]]][self._states]
            near = self._near[rows]
            excess = unlike[near].mean() - unlike[self._near_before[rows]].mean()
            yield Worst(excess, rows, near[unlike[near]])

    def blurred(self) -> Iterator[Worst]:
        """The share of neighbours that a cluster of mostly one batch has gained from the others.

        It counts if they lie at the cluster's edge, as the next type would. The rare cells of a
        shared state lie all through it.
        """
        batches, clusters = self.sharing.batches, self._clusters(self._embedding, 1.5)
        for rows in rows_by_group(clusters * len(batches) + batches):
            if len(rows) < 2 * _FEW:
                continue
            is_foreign, near = batches != batches[rows[0]], self._near[rows]
            foreign = near[is_foreign[near]]
            if 0 < len(foreign) < _LOPSIDED * near.size * is_foreign.mean():
                inside, edge = (is_foreign[self._wider.indices[c]].mean() for c in (rows, foreign))
                if edge - inside > _EDGE:
                    gain = len(foreign) / near.size - is_foreign[self._near_before[rows]].mean()
                    yield Worst(gain, rows, foreign)

    def singular(self) -> Iterator[Worst]:
        """What sets a mixed cluster's batches apart and shows in no other cluster.

        Two close types pass the test of sharing if each is in one batch. They differ in a
        direction of their own, where a batch effect repeats. It is relative to the usual remainder.
        """
        for join in self.sharing.joins:
            chosen = np.random.default_rng(self._seed).permutation(len(join.cells))[:_JOINED_CELLS]
            cells, is_right = join.cells[chosen], join.is_right[chosen]
            if min(is_right.sum(), (~is_right).sum()) < _FEW:
                continue
            clusters = self._clusters(self._embedding[cells], 1.5, 10)
            sizes, points = side_sizes(clusters, is_right), self._corrected[cells].astype(float)
            means, squares = (side_means(v, clusters, is_right) for v in (points, points**2))
            spreads = (sizes * (squares - means**2).sum(2)).sum(0)
            differences, witnesses = means[1] - means[0], np.flatnonzero(sizes.min(0) >= _FEW / 2)
            for cluster in np.flatnonzero(sizes.min(0) >= 2 * _FEW):
                own, others = clusters == cluster, np.setdiff1d(witnesses, cluster)
                if (
                    len(others) >= _WITNESSES
                    and _mixing(self._embedding, cells[own], is_right[own]) > _WELL_MIXED
                ):
                    left = nnls(differences[others].T, differences[cluster])[1] ** 2
                    left *= (own.sum() - 2) / (spreads[cluster] + 1e-9)
                    left -= 2 * (1 / sizes[:, cluster]).sum()  # by chance
                    usual = _NEGLIGIBLE + max(join.remainder, 0)
                    yield Worst(left / usual, cells[own & ~is_right], cells[own & is_right])

    def unmixed(self, points: np.ndarray) -> Iterator[Worst]:
        """For each join, how far ``points`` are from mixing its sides in their shared states."""
        for join in self.sharing.joins:
            states = np.flatnonzero(join.is_shared & (join.sizes.min(0) >= _FEW))
            if len(states):
                groups = [join.states == state for state in states]
                each = [_mixing(points, join.cells[own], join.is_right[own]) for own in groups]
                mixing = np.average(each, weights=join.sizes.min(0)[states])
                yield Worst(1 - float(mixing), *_sides(join))

    def confounded(self, least_remainder: float) -> Iterator[Worst]:
        """For sides that differ even where they are alike, how little their states overlap."""
        for join in self.sharing.joins:
            if join.remainder > least_remainder:
                left, right = join.sizes / join.sizes.sum(1, keepdims=True)
                yield Worst(np.abs(left - right).sum() / 2, *_sides(join))

    def _sizeable(self) -> Iterator[np.ndarray]:
        for state in np.flatnonzero(np.bincount(self._states) >= NEIGHBOURS):
            yield np.flatnonzero(self._states == state)

    def _clusters(self, points: np.ndarray, resolution: float, k: int = NEIGHBOURS) -> np.ndarray:
        weights = umap_weights(find_neighbours(points, k))
        return leiden(
            weights, resolution=resolution, flavor="igraph", n_iterations=2, seed=self._seed
        )


def _sides(join: Join) -> tuple[np.ndarray, np.ndarray]:
    return join.cells[~join.is_right], join.cells[join.is_right]


def _mixing(points: np.ndarray, cells: np.ndarray, is_right: np.ndarray) -> float:
    return batch_mixing(points[cells], is_right, np.zeros(len(cells)), 2 * _FEW) or 0
