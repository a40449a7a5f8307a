"""Each label's PSI against the other labels', and how far cells and samples alone would move it.

Variances are in units of PSI × (1 - PSI), so the inverse of one is a number of independent reads.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from cellweave.methods.splicing.differential_sums import Sums

_TINY = 1e-12
_PRIOR_READS = 5.0
_PRIOR_CELLS = 4
_BIN = 300
_MOST_BINS = 10
_FEWEST_TO_FIT = 50
_LEAST_PRIOR_DF = 4.0
_MOST_PRIOR_DF = 30.0


class SampleVariance(NamedTuple):
    """The variance of logit PSI between samples, and the part that a sample's labels share."""

    total: float
    shared: float


class Contrasts(NamedTuple):
    """Arrays of labels × junctions, or one label's rows of them.

    ``deviance`` takes the samples to vary as they do in the average event. ``spread`` is how much
    this junction's do vary, as a multiple of that, on ``df`` degrees of freedom.
    """

    psi: np.ndarray
    psi_others: np.ndarray
    cells_p_value: np.ndarray
    deviance: np.ndarray
    spread: np.ndarray
    df: np.ndarray
    information: np.ndarray


class _Cells(NamedTuple):
    """What the cells say when their samples are ignored."""

    weight: np.ndarray
    psi: np.ndarray
    unit: np.ndarray
    pooled_unit: np.ndarray
    dispersion: np.ndarray
    df: np.ndarray


def sample_variance(parts: Iterable[Sums]) -> SampleVariance:
    """Moment estimates over all the junctions given, after DerSimonian and Laird."""
    moments = np.zeros((2, 2))
    for sums in parts:
        cells = _ignoring_samples(sums)
        weight = sums.weight / cells.dispersion
        free = 1 - _ratio(sums.weight, cells.weight[:, None])
        residual = (_ratio(sums.psi, sums.weight) - cells.psi[:, None]) * (weight > 0)
        score = residual * np.sqrt(_ratio(weight, cells.unit[:, None]))
        reach = np.sqrt(weight * free * cells.unit[:, None])
        moments[0] += (score**2 - free * (weight > 0)).sum(), (reach**2).sum()
        moments[1] += [(x.sum(0) ** 2 - (x**2).sum(0)).sum() for x in (score, reach)]
    total, shared = np.maximum(moments[:, 0], 0) / np.maximum(moments[:, 1], 1)
    return SampleVariance(total, min(shared, total))


def contrasts(sums: Sums, variance: SampleVariance, has_replicates: np.ndarray) -> Contrasts:
    """Compare each label with the rest; where it lacks replicates, the PSI is that of its cells."""
    cells = _ignoring_samples(sums)
    reads = cells.weight / cells.dispersion
    cells_others = _mean_of_others(cells.psi, reads)
    between_cells = _deviance(cells.psi, cells_others, reads, _others(reads))

    precision = sums.weight / (cells.dispersion + variance.total * cells.pooled_unit * sums.weight)
    own = precision.sum(1)
    rest = _others(own)
    share = precision * _ratio(1, own)[:, None]
    sample_psi = _ratio(sums.psi, sums.weight)
    psi = (share * sample_psi).sum(1)
    psi_others = _mean_of_others(psi, own)
    to_own, to_rest = _ratio(1, own)[:, None], _ratio(1, rest)[:, None]
    shared = variance.shared * cells.pooled_unit

    def difference(terms: np.ndarray) -> np.ndarray:
        return terms * (to_own + to_rest) - terms.sum(0) * to_rest

    def added(terms: np.ndarray) -> np.ndarray:
        return terms * (to_own**2 - to_rest**2) + terms.sum(0) * to_rest**2

    def variance_by_sample(weights: np.ndarray) -> np.ndarray:
        return added(weights * (1 - shared * weights)) + shared * difference(weights) ** 2

    # What a sample does to all of its labels cancels in the difference, as in a paired test.
    gain = _ratio((to_own + to_rest)[:, 0], variance_by_sample(precision).sum(1))

    # Residuals are from each label's own mean: differences among the other labels are not noise.
    n_samples = np.count_nonzero(precision, axis=1)[:, None]
    replicated = precision * (n_samples > 1)
    residual = _ratio(sample_psi - psi[:, None], np.sqrt(np.abs(1 - share) * cells.unit[:, None]))
    expected = variance_by_sample(replicated)
    spread = _ratio((difference(replicated * residual) ** 2).sum(1), expected.sum(1))
    # Satterthwaite's rule, less the degree of freedom that each label's mean takes.
    lost = _ratio(added(replicated / np.maximum(n_samples - 1, 1)), added(replicated))
    df = _ratio(expected.sum(1) ** 2, (expected**2 * (1 + lost)).sum(1), least=0)

    return Contrasts(
        np.where(has_replicates[:, None], psi, cells.psi),
        np.where(has_replicates[:, None], psi_others, cells_others),
        special.fdtrc(1, cells.df, between_cells),
        gain * _deviance(psi, psi_others, own, rest),
        spread,
        np.maximum(df, 1),
        cells.pooled_unit * _ratio(reads * _others(reads), reads.sum(0)),
    )


def samples_p_value(found: Contrasts) -> np.ndarray:
    """A moderated F test for one label's junctions, each borrowing from those of like depth."""
    p_value = np.empty(len(found.df))
    n_bins = np.clip(len(p_value) // _BIN, 1, _MOST_BINS)
    edges = np.quantile(found.information, np.arange(1, n_bins) / n_bins)
    # The junctions of a two-junction event differ only by rounding, and belong in one bin.
    bins = np.searchsorted(edges * (1 + 1e-5), found.information)
    for number in np.unique(bins):
        rows = bins == number
        spread, df = found.spread[rows].astype(float), found.df[rows].astype(float)
        prior, prior_df = _prior(spread, df)
        moderated = (prior * prior_df + spread * df) / (prior_df + df)
        p_value[rows] = stats.f.sf(found.deviance[rows] / moderated, 1, prior_df + df)
    # Samples that agree by luck cannot make a difference surer than its cells do.
    return np.maximum(p_value, found.cells_p_value)


def _prior(spread: np.ndarray, df: np.ndarray) -> tuple[float, float]:
    """The scale and degrees of freedom of the true spreads, as a scaled inverse chi-squared.

    Plain moments, since those of the logarithm are ruled by the exact zeros that counts give.
    """
    mean = max(np.average(spread, weights=df), 1)
    if len(spread) < _FEWEST_TO_FIT:
        return mean, _LEAST_PRIOR_DF
    excess = np.average(spread**2 / (1 + 2 / df), weights=df) / mean**2 - 1
    prior_df = min(_LEAST_PRIOR_DF + 2 / max(excess, _TINY), _MOST_PRIOR_DF)
    return mean * (prior_df - 2) / prior_df, prior_df


def _ignoring_samples(sums: Sums) -> _Cells:
    weight, total = sums.weight.sum(1), sums.psi.sum(1)
    psi, pooled = _ratio(total, weight), _ratio(total.sum(0), weight.sum(0))
    shrunk = (total + _PRIOR_READS * pooled) / (weight + _PRIOR_READS)
    free = np.maximum(sums.cells - 1, 0)
    expected = free * _unit(psi) * _ratio(weight, weight - 1)
    dispersion = ((sums.squares - total * psi).sum(0) + 1) / (expected.sum(0) + 1)
    return _Cells(weight, psi, _unit(shrunk), _unit(pooled), dispersion, free.sum(0) + _PRIOR_CELLS)


def _deviance(psi: np.ndarray, other: np.ndarray, n: np.ndarray, n_other: np.ndarray) -> np.ndarray:
    """The G statistic of two proportions. Unlike a squared z, it holds near a PSI of 0 or 1."""
    pooled = np.clip(_ratio(n * psi + n_other * other, n + n_other), _TINY, 1 - _TINY)

    def divergence(side: np.ndarray) -> np.ndarray:
        side = np.clip(side, 0, 1)
        return special.rel_entr(side, pooled) + special.rel_entr(1 - side, 1 - pooled)

    return np.maximum(2 * (n * divergence(psi) + n_other * divergence(other)), 0)


def _mean_of_others(psi: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.clip(_ratio(_others(weight * psi), _others(weight)), 0, 1)


def _others(values: np.ndarray) -> np.ndarray:
    return values.sum(0) - values


def _unit(psi: np.ndarray) -> np.ndarray:
    return np.maximum(psi * (1 - psi), 0)


def _ratio(top: np.ndarray | float, bottom: np.ndarray, least: float = _TINY) -> np.ndarray:
    """``top / bottom``, and 0 where there is nothing to divide by."""
    return top / np.where(bottom > least, bottom, np.inf)
