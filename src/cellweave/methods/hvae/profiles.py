"""The average expression of states on two sides, and the batch effect that they show."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_HALVES = np.array([0.5, -0.5], np.float32)[:, None, None]
_FEW_CELLS = 10


def per_depth(counts: sparse.csr_matrix, depth: float) -> sparse.csr_matrix:
    """Each cell's counts, scaled to sum to ``depth``."""
    scale = depth / np.maximum(counts @ np.ones(counts.shape[1], np.float32), 1e-6)
    values = (counts.data * np.repeat(scale, np.diff(counts.indptr))).astype(np.float32)
    return sparse.csr_matrix((values, counts.indices, counts.indptr), counts.shape)


def level_depth(n_genes: int) -> int:
    """The depth at which a gene's level averages about 1."""
    return min(max(n_genes, 1000), 10_000)


class Difference(NamedTuple):
    """States by genes: right less left in log(1 + level), and its standard error."""

    values: np.ndarray
    errors: np.ndarray

    def size(self, margin: float = 0) -> np.ndarray:
        """Each state's distance between its sides without the noise, plus ``margin`` errors."""
        doubt = np.sqrt(2 * np.power(self.errors, 4).sum(1))
        return np.sqrt(((self.values**2 - self.errors**2).sum(1) + margin * doubt).clip(0))


class Profiles(NamedTuple):
    """Two sides by states by genes: expression that averages about 1, and its sampling variance."""

    levels: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_matrix, states: np.ndarray, is_right: np.ndarray) -> "Profiles":
        n_states, (n_cells, n_genes) = states.max() + 1, counts.shape
        groups, totals = is_right * n_states + states, counts @ np.ones(n_genes, np.float32)
        sizes = np.maximum(np.bincount(groups, minlength=2 * n_states), 1)[:, None]

        def mean(values: sparse.csr_matrix, weights: np.ndarray) -> np.ndarray:
            entries = weights, (groups, np.arange(n_cells))
            return (sparse.csr_matrix(entries, (2 * n_states, n_cells)) @ values).toarray() / sizes

        # Every cell counts alike, however deep it is.
        scale = level_depth(n_genes) / np.maximum(totals, 1)
        levels = mean(counts, scale)
        spread = mean(counts.power(2), scale**2) - levels**2
        spread *= sizes / np.maximum(sizes - 1, 1)
        floor, sizes = mean(counts, scale**2), sizes.reshape(2, n_states, 1)
        levels, spread, floor = (v.reshape(2, n_states, -1) for v in (levels, spread, floor))
        # A few cells can understate their spread, so they lean on counting and on the other side.
        lacking = (np.maximum(floor, spread[::-1]) - spread).clip(0)
        variances = (spread + lacking * _FEW_CELLS**2 / (sizes**2 + _FEW_CELLS**2)).clip(0) / sizes
        return cls(levels.astype(np.float32), variances.astype(np.float32))

    def pooled(self, weights: np.ndarray) -> "Profiles":
        """A state for each row of weights on these."""
        weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        return Profiles(weights @ self.levels, weights**2 @ self.variances)

    def difference(self, effects: np.ndarray | float = 0) -> Difference:
        """What is left between the sides without ``effects``."""
        factors = np.exp(_HALVES * effects)
        levels = self.levels * factors
        # One gene can be half of a cell's counts, so the sides are matched on the typical gene.
        say = np.minimum(levels.min(0), 1) + 1e-9
        ratios = np.log((levels[1] + 0.1) / (levels[0] + 0.1))
        factors = factors * np.exp(_HALVES * _average(ratios, say))
        levels, variances = self.levels * factors, self.variances * factors**2
        errors = np.sqrt(variances.sum(0)) / (1 + levels.mean(0))
        return Difference(np.log1p(levels[1]) - np.log1p(levels[0]), errors)

    def batch_effects(self, voters: np.ndarray) -> np.ndarray:
        """Each gene's log ratio of right to left, from the states that a row of ``voters`` flags.

        It shrinks to 0 for a gene that they hardly express, and for all if the sides are alike.
        """
        voters, mean = voters.astype(np.float32), self.levels.mean(0) + 0.02
        # No state has the whole say on a gene, however well it is measured there.
        weights = mean / (self.variances.sum(0) + 0.05 * mean**2 + 0.01 * mean)
        left, right = voters @ (weights * self.levels)
        noise = voters @ (weights**2 * self.variances.sum(0)) + 1e-6
        # About half a count, so that a gene which one side lacks has a finite ratio.
        least = noise / (2 * (left + right) + 1e-3) + 1e-6
        ratios = np.log((right + least) / (left + least))
        errors = 4 * noise / ((left + right) ** 2 + 1e-9)
        say = 1 / (errors + 0.05)
        ratios -= _average(ratios, say)
        typical = _average(ratios**2 - errors, say**2).clip(0)
        # A gene that moves far beyond its noise is believed, even where most do not move.
        signal = np.maximum(typical, np.where((left - right) ** 2 > 16 * noise, ratios**2, 0))
        return ratios * signal / (signal + errors)


def _average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights * values).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
