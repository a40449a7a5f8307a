"""The cell states that batches demonstrably share, and the batch effects that those show.

Batches are joined two sides at a time, the most alike first, so that small ones pool their
evidence before they meet unlike ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.cluster.vq import vq
from scipy.special import entr

from cellweave.graph.groups import separations, side_means, side_sizes
from cellweave.graph.pairing import propose_states
from cellweave.methods.hvae.evidence import Trial
from cellweave.methods.hvae.profiles import per_depth
from cellweave.training.minibatches import chunks, sample_of_each

# Two sides' shares of a state count as equal within this ratio.
SHARE_TOLERANCE = 1.25
_SAMPLED_CELLS = 12_000
_BASIS_CELLS = 4000
_COMPONENTS = 30
_LEAST_CELLS = 2
# A cell with more genes has a larger likelihood, which takes a stronger pull to match.
_USUAL_GENES, _MOST_STRENGTH = 150, 2
# A batch effect shows in most states, and another mix of subtypes in a few. Sides that the
# effects have already brought together are pulled less, since a pull blurs their subtypes.
_THROUGHOUT, _FULL_REMAINDER = 0.25, 0.06


class Join(NamedTuple):
    """Two sides' sampled cells, in states. ``oddness`` is infinite for a state of one side."""

    cells: np.ndarray
    is_right: np.ndarray
    states: np.ndarray
    oddness: np.ndarray
    # How far the sides lie apart throughout, once corrected, in variances of a state's cells.
    remainder: float = 0

    @property
    def is_shared(self) -> np.ndarray:
        return self.oddness <= 1

    @property
    def sizes(self) -> np.ndarray:
        return side_sizes(self.states, self.is_right)

    def offset(self, points: np.ndarray, quantile: float) -> float:
        """Among the shared states, a quantile of the squared distance between their sides.

        It is in variances of their cells, and without what chance gives.
        """
        sizes = self.sizes[:, self.is_shared]
        means, squares = (
            side_means(values, self.states, self.is_right)[:, self.is_shared]
            for values in (points, points**2)
        )
        variances = (sizes * (squares - means**2).sum(2)).sum(0) / (sizes.sum(0) - 2) + 1e-9
        chance = (1 / sizes).sum(0)
        distances = np.square(means[0] - means[1]).sum(1) / variances - chance
        return float(np.quantile(distances, quantile, weights=1 / chance, method="inverted_cdf"))


class MMDWeights(NamedTuple):
    """What the MMD between batches compares."""

    # For each cell, its row of weights.
    leaders: np.ndarray
    # By join. They give both sides the same mix of shared states, and are negative on the left.
    weights: np.ndarray
    strengths: np.ndarray


class Space:
    """The main directions in which cells of one batch differ. No batch effect can make one."""

    def __init__(
        self, counts: sparse.csr_matrix, batches: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._depth = max(np.median(counts.sum(1).A1), 100)
        logs = self.logs(counts)
        members = 1 / np.bincount(batches)[batches], (batches, np.arange(len(batches)))
        self.batch_means = (sparse.csr_matrix(members) @ logs).toarray().astype(np.float32)
        rows = rng.permutation(len(batches))[:_BASIS_CELLS]
        within = logs[rows].toarray() - self.batch_means[batches[rows]]
        self._basis = rng.standard_normal((counts.shape[1], _COMPONENTS), np.float32)
        for _ in range(5):
            self._basis = np.linalg.qr(within.T @ (within @ self._basis))[0]

    def project(self, counts: sparse.csr_matrix) -> np.ndarray:
        return self.logs(counts) @ self._basis

    def logs(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        return per_depth(counts, self._depth).log1p()


class Sharing:
    """It is found on a sample of each batch. ``batches`` counts from 0, with no gap.

    ``read`` gives the counts of chosen rows. Batches whose cells have different ``conditions`` are
    never joined.
    """

    def __init__(
        self,
        read: Callable[[np.ndarray], sparse.csr_matrix],
        batches: np.ndarray,
        seed: int,
        conditions: np.ndarray | None = None,
    ) -> None:
        self._rng, self._all = np.random.default_rng(seed), (read, batches)
        self.sample = sample_of_each(batches, _SAMPLED_CELLS, self._rng)
        self.counts, self.batches = read(self.sample).astype(np.float32), batches[self.sample]
        self.space = Space(self.counts, self.batches, self._rng)
        # Batches by genes: log ratios to the average of the batches that each shares states with.
        self.effects = np.zeros((batches.max() + 1, self.counts.shape[1]), np.float32)
        self.joins: list[Join] = []
        # What earlier joins moved each cell by, beyond its batch's effect.
        self.moves = np.zeros_like(self.space.project(self.counts))
        self.has_peers = np.zeros(len(self.effects), bool)
        firsts = np.unique(batches, return_index=True)[1]
        of_batches = 0 * firsts if conditions is None else conditions[firsts]
        for condition in np.unique(of_batches):
            if len(peers := np.flatnonzero(of_batches == condition)) > 1:
                self.has_peers[peers] = True
                sides = [np.flatnonzero(self.batches == batch) for batch in peers]
                for left, right in linkage(self.space.batch_means[peers], "ward")[:, :2].astype(
                    int
                ):
                    sides.append(np.concatenate([sides[left], sides[right]]))
                    self._join(sides[-1], np.arange(len(sides[-1])) >= len(sides[left]))

    @property
    def is_shared(self) -> np.ndarray:
        """For each sampled cell, whether another batch has its state."""
        flags = np.zeros(len(self.sample), bool)
        for join in self.joins:
            flags[join.cells] |= join.is_shared[join.states]
        return flags

    def corrected(self, cells: np.ndarray) -> sparse.csr_matrix:
        """The counts of these sampled cells, without their batches' effects."""
        counts = self.counts[cells]
        batches = np.repeat(self.batches[cells], np.diff(counts.indptr))
        counts.data *= np.exp(-self.effects[batches, counts.indices])
        return counts

    def mmd_weights(self) -> MMDWeights:
        weights = np.zeros((len(self.sample), len(self.joins)), np.float32)
        bits = np.zeros(len(self.joins), np.float32)
        for number, join in enumerate(self.joins):
            sides = join.sizes.sum(1)
            shares = join.sizes / sides[:, None]
            common = np.minimum(shares, SHARE_TOLERANCE * shares.min(0)) * join.is_shared
            each = common / shares.clip(1e-9) * [[-1], [1]]
            weights[join.cells, number] = each[join.is_right.astype(int), join.states]
            pulled = common.sum(1).mean() * sides.sum() / len(self.sample)
            pulled *= np.clip(join.remainder / _FULL_REMAINDER, 0, 1) ** 0.5
            bits[number] = pulled * entr(sides / sides.sum()).sum() / np.log(2)
        genes = self.counts.nnz / len(self.sample)
        return MMDWeights(
            self._leaders(), weights, bits * min(_MOST_STRENGTH, (genes / _USUAL_GENES) ** 0.5)
        )

    def _leaders(self) -> np.ndarray:
        """Each cell's nearest sampled cell of its own batch."""
        (read, batches), points = self._all, self.space.project(self.counts)
        leaders = np.zeros(len(batches), np.int64)
        leaders[self.sample] = np.arange(len(self.sample))
        for batch in range(len(self.effects)):
            near = np.flatnonzero(self.batches == batch)
            for cells in chunks(
                np.setdiff1d(np.flatnonzero(batches == batch), self.sample[near]), 4096
            ):
                leaders[cells] = near[vq(self.space.project(read(cells)), points[near])[0]]
        return leaders

    def _join(self, cells: np.ndarray, is_right: np.ndarray) -> None:
        counts = self.corrected(cells)
        points = self.space.project(counts) + self.moves[cells]
        states = propose_states(points, is_right, self._rng)
        oddness, effect = _try_states(counts, points, states, is_right)
        join = Join(cells, is_right, states, oddness)
        if join.is_shared.any():
            shifts = np.where(is_right, 1, 0) - is_right.mean()
            counts.data *= np.exp(
                -np.repeat(shifts, np.diff(counts.indptr)) * effect[counts.indices]
            )
            change = self.space.project(counts) + self.moves[cells] - points
            # An effect that does not bring the typical state's sides closer is none.
            share = min((0, 0.5, 1), key=lambda share: join.offset(points + share * change, 0.5))
            batches, firsts = np.unique(self.batches[cells], return_index=True)
            self.effects[batches] += share * shifts[firsts, None] * effect
            points += share * change
            join = join._replace(remainder=join.offset(points, _THROUGHOUT))
        self.joins.append(join)
        means, sizes = side_means(points, states, is_right), join.sizes[..., None]
        misses = ((sizes * means).sum(0) / sizes.sum(0) - means) * join.is_shared[:, None]
        self.moves[cells] += misses[is_right.astype(int), states]


def _try_states(
    counts: sparse.csr_matrix, points: np.ndarray, states: np.ndarray, is_right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's oddness, and the log ratios of right to left in the states that pass."""
    fewer = side_sizes(states, is_right).min(0)
    oddness, effect = np.full(len(fewer), np.inf), np.zeros(counts.shape[1], np.float32)
    if len(both := np.flatnonzero(fewer >= _LEAST_CELLS)):
        left, right = side_means(points, states, is_right)
        laid = points + is_right[:, None] * ((left - right) * (fewer > 0)[:, None])[states]
        gaps, tried = separations(laid, states)[both][:, both], np.isin(states, both)
        trial = Trial(counts[tried], np.searchsorted(both, states[tried]), is_right[tried], gaps)
        oddness[both] = trial.oddness()
        if (same := oddness[both] <= 1).any():
            effect = trial.profiles.batch_effects(same[None])[0]
    return oddness, effect
