"""Whether two groups of cells are more than parts of one population.

The genes are dealt into two halves, and each half finds the cells' main axes on its own. In one
population without structure, however over-dispersed, the halves' axes are unrelated. That holds
whichever way the groups were made, so an embedding that has seen all the counts cannot pass off
its own noise as a difference.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from cellweave.data.large.streamed import Matrix

_MOST_CELLS = 200
_MOST_GENES = 1200
_MOST_AXES, _CELLS_PER_AXIS = 6, 15
# The negative binomial's shape, and the largest residual that counts.
_SHAPE, _CLIP = 4.0, 6.0
# Standard errors beyond the agreement that the best pair of unrelated axes reaches.
_MARGIN = 2.5


class Evidence(NamedTuple):
    # Whether the halves agree on the split more than chance lets them.
    is_real: bool
    # Standard deviations between the groups that one half makes, as the other half sees them.
    separation: float


def weigh(
    counts: Matrix,
    batches: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    rng: np.random.Generator,
) -> Evidence:
    """``first`` and ``second`` are rows."""
    sides = [rng.permutation(rows)[:_MOST_CELLS] for rows in (first, second)]
    rows, is_second = np.concatenate(sides), np.repeat([False, True], [len(s) for s in sides])
    table = _variable_genes(counts[rows].astype(np.float32))
    n_axes = min(_MOST_AXES, len(rows) // _CELLS_PER_AXIS + 1, table.shape[1] // 4)
    if not n_axes or len(rows) < 8:
        return Evidence(is_real=False, separation=0)
    views = []
    for half in np.array_split(rng.permutation(table.shape[1]), 2):
        residuals = _residuals(table[:, half], batches[rows], is_second)
        axes = randomized_svd(residuals, n_axes, n_oversamples=4, n_iter=3, random_state=0)[0]
        views.append(axes @ (axes.T @ (is_second - is_second.mean())))
    agreement = float(views[0] @ views[1] / (np.linalg.norm(views, axis=1).prod() + 1e-12))
    by_chance = (2 * n_axes**0.5 + _MARGIN) / (len(rows) - 2 * n_axes - 2) ** 0.5
    separation = sum(_separation(a, b, is_second) for a, b in (views, views[::-1])) / 2
    return Evidence(bool(agreement > np.tanh(by_chance)), separation)


def _variable_genes(counts: sparse.csr_matrix) -> np.ndarray:
    """Each gene is chosen on its own counts, which leaves the halves independent."""
    depths = np.maximum(counts.sum(1).A1, 1)
    logs = np.log1p(counts.data * np.repeat(np.median(depths) / depths, np.diff(counts.indptr)))
    seen, sums, squares = (np.bincount(counts.indices, values) for values in (None, logs, logs**2))
    variances, usable = squares - sums**2 / len(depths), np.flatnonzero(seen >= 3)
    return counts[:, usable[np.argsort(-variances[usable])[:_MOST_GENES]]].toarray()


def _residuals(counts: np.ndarray, batches: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Pearson residuals from one population, with each cell's scaled to the same length."""
    depths = counts.sum(1, keepdims=True) + 1e-3
    by_batch, by_side = ((v == np.unique(v)[:, None]).astype(np.float32) for v in (batches, sides))
    # Batch effects are measured within the sides, so that two sorted types stay different.
    exposure, seen = depths * by_side.T, by_batch @ counts
    shared, effects = by_batch @ exposure, np.ones_like(seen)
    for _ in range(4):
        profiles = (by_side @ counts) / (shared.T @ effects)
        effects = (seen + 1) / (shared @ profiles + 1)
    expected = depths * (by_batch.T @ effects)
    expected *= counts.sum(0) / expected.sum(0)
    residuals = ((counts - expected) / np.sqrt(expected + expected**2 / _SHAPE)).clip(-_CLIP, _CLIP)
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-6
    return residuals - residuals.mean(0)


def _separation(making: np.ndarray, testing: np.ndarray, is_second: np.ndarray) -> float:
    above = making > (making[is_second].mean() + making[~is_second].mean()) / 2
    if above.all() or not above.any():
        return 0.0
    high, low = testing[above], testing[~above]
    return float((high.mean() - low.mean()) / np.sqrt((high.var() + low.var()) / 2 + 1e-12))
