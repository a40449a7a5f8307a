"""Whether a state's two sides differ by no more than a batch effect.

A batch effect moves many genes a little, and the same genes in unlike states. Another cell type
stands out by a few genes that move far, in this state alone, and that tell its cells apart.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from cellweave.graph.groups import side_means
from cellweave.methods.hvae.profiles import Difference, Profiles, level_depth, per_depth

# A gene stands out beyond this many standard errors, and this many spreads of the other genes.
_NOISE, _BULK = 2.0, 3.0
# How far all genes together may stand out. It grows with what other states leave unexplained.
_TOLERATED, _GROWTH = 0.3, 0.17
# The same for a state that no other vouches for, and the widest spread that is then believed.
_TOLERATED_ALONE, _WIDEST_BULK = 0.4, 1.0
# A state's whole difference may be this many times that of the states that vouch for it.
_MOST_MISFIT = 2.2
# Standard deviations of cells. Sides closer than this overlap, and states are one cloud.
_APART, _CLOUD = 1.6, 4.5
# A witness's least squared distance, in log levels.
_LEAST_GAP = 50
# Each state is tried with enough neighbours to have this many cells.
_FEW, _SOME, _MANY = 8, 25, 100


class Trial:
    """States that each hold cells of both sides. ``gaps`` is in standard deviations."""

    def __init__(
        self, counts: sparse.csr_matrix, states: np.ndarray, is_right: np.ndarray, gaps: np.ndarray
    ) -> None:
        self.profiles = Profiles.of(counts, states, is_right)
        self._logs = per_depth(counts, level_depth(counts.shape[1])).log1p()
        self._places = states, is_right
        self._strength = 1 / (1 / np.bincount(is_right * len(gaps) + states).reshape(2, -1)).sum(0)
        self._pools = [_pools(self._strength, gaps, cells) for cells in (_FEW, _SOME, _MANY)]
        self._pooled = [self.profiles.pooled(weights) for weights in self._pools]
        self._raw = [pool.difference() for pool in self._pooled]

    def oddness(self) -> np.ndarray:
        """For each state. Up to 1, its sides count as the same.

        The oddest states leave first, and then no longer vouch for the rest.
        """
        standing = np.ones(len(self._strength), bool)
        oddness = self._weigh(standing)
        while standing.any() and (worst := oddness[standing].max()) > 1:
            standing &= oddness <= max(1, 0.7 * worst)
            oddness[standing] = self._weigh(standing)[standing]
        return oddness

    def _weigh(self, standing: np.ndarray) -> np.ndarray:
        raw, typical = self._raw[1], self._pooled[1]
        witnesses = _witnesses(typical, raw, self._strength * standing)
        is_alone = ~witnesses.any(1)
        effects = self.profiles.batch_effects(witnesses)
        seen = (np.abs(raw.values) - raw.errors).clip(0)
        elsewhere = np.stack([seen[row].max(0, initial=0) for row in witnesses])
        misfits = typical.difference(effects).size(margin=1)
        usual = np.array([np.median(misfits[row]) if row.any() else 0 for row in witnesses])
        tolerated = np.where(is_alone, _TOLERATED_ALONE, _TOLERATED + _GROWTH * usual)
        own = self.profiles.difference(effects)

        oddness = np.zeros(len(usual))
        for weights, pool, whole in zip(self._pools, self._pooled, self._raw, strict=True):
            rest = pool.difference(effects)
            bulk, slope = _bulk(rest, pool)
            noise = _NOISE * rest.errors
            allowed = np.maximum(np.hypot(_BULK * bulk[:, None] * slope, noise), elsewhere + noise)
            moved = np.minimum(np.abs(rest.values), np.abs(whole.values))
            beyond = np.sign(rest.values) * (moved - allowed).clip(0)
            length = np.sqrt((beyond**2 - 2 * _by_chance(allowed, rest.errors)).sum(1).clip(0))
            apart = self._separation(beyond, weights)
            odd = np.minimum(length / tolerated, apart / _APART)
            if pool is self._pooled[-1]:
                overall = is_alone * np.minimum(bulk / _WIDEST_BULK, rest.size(-1) / 5)
            else:
                odd *= ~is_alone
                size = np.minimum(rest.size(-1), whole.size(-1))
                overall = ~is_alone * (size + 1) / (usual + 2) / _MOST_MISFIT
            # What stands out in a pool counts against every state that shows half as much of it.
            shown = own.values @ beyond.T
            is_shown = shown > (rest.values * beyond).sum(1) / 2
            is_clear = shown > _NOISE * np.sqrt(own.errors**2 @ beyond.T**2)
            blame = odd * (is_shown & (is_clear | (weights.T > 0)) | np.diag(is_alone))
            oddness = np.max([oddness, blame.max(1), overall], axis=0)
        return oddness

    def _separation(self, directions: np.ndarray, pools: np.ndarray) -> np.ndarray:
        """How many standard deviations of their cells each pool's sides lie apart."""
        scores = self._logs @ directions.T
        means, squares = (side_means(values, *self._places) for values in (scores, scores**2))
        gap, variance = (
            (pools * values.T).sum(1) / pools.sum(1)
            for values in (means[1] - means[0], (squares - means**2).mean(0))
        )
        return gap / np.sqrt(variance.clip(1e-9))


def _by_chance(allowed: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The mean square of what normal noise exceeds ``allowed`` by."""
    z = allowed / (errors + 1e-9)
    return 2 * errors**2 * ((1 + z**2) * ndtr(-z) - z * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _witnesses(profiles: Profiles, raw: Difference, strength: np.ndarray) -> np.ndarray:
    """States by states: those that differ from one in the same genes on both sides.

    They must differ from it by more than its sides do, or the parts of any two cell types would
    vouch for one another.
    """
    logs = np.log1p(profiles.levels)
    products = logs[0] @ logs[1].T
    gaps = np.diag(products)[:, None] + np.diag(products) - products - products.T
    gaps *= strength > 0
    least = np.maximum(np.maximum(raw.size() ** 2, gaps.max(1) / 4), _LEAST_GAP)
    witnesses = gaps > least[:, None]
    return witnesses & (witnesses @ strength > min(_SOME, strength.sum() / 10))[:, None]


def _bulk(difference: Difference, profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """The robust spread of each state's log ratios, and what a log ratio of 1 does to each gene."""
    mean = profiles.levels.mean(0)
    slope = mean / (1 + mean) + 1e-6
    clearest = np.argsort(-mean, axis=1)[:, : max(50, mean.shape[1] // 5)]
    seen, noise = (
        np.median(np.take_along_axis(v / slope, clearest, 1) ** 2, 1) for v in difference
    )
    return np.sqrt((1.48**2 * seen - noise).clip(0)), slope


def _pools(strength: np.ndarray, gaps: np.ndarray, cells: int) -> np.ndarray:
    """A small state borrows from its neighbours, or it would pass for want of evidence."""
    clouds, pools = connected_components(gaps < _CLOUD)[1], np.zeros(gaps.shape)
    for state, order in enumerate(np.argsort(gaps - np.eye(len(gaps)))):
        order = order[clouds[order] == clouds[state]]
        order = order[: 1 + np.searchsorted(strength[order].cumsum(), cells)]
        pools[state, order] = strength[order]
    return pools
