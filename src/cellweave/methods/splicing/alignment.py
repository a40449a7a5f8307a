"""How far each batch lies from the others in the latent space, where that can be shown.

A batch is moved as a whole, and only if two separate clouds of cells need the same move. So
a batch that holds another type, or a single one, stays where it is.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from cellweave.data.columns import rows_by_group
from cellweave.graph.groups import separations, side_means, side_sizes
from cellweave.graph.pairing import propose_states

_FEWEST_CELLS = 4
# In standard deviations of their cells. A cloud's neighbouring parts are closer.
_APART = 4.5
# A state may miss the common move by this share of it, and by this many standard errors.
_MISS, _ERRORS = 0.4, 1.5


def batch_shifts(points: np.ndarray, batches: np.ndarray, n_batches: int, seed: int) -> np.ndarray:
    """What to take from each batch's points. It is 0 for a batch that is not matched."""
    rng, shifts = np.random.default_rng(seed), np.zeros((n_batches, points.shape[1]), np.float32)
    groups: list[np.ndarray] = []
    for rows in sorted(rows_by_group(batches), key=len, reverse=True):
        for number, known in enumerate(groups):
            moved = points[known] - shifts[batches[known]]
            if (shift := _common_shift(moved, points[rows], rng)) is not None:
                shifts[batches[rows[0]]], groups[number] = shift, np.concatenate([known, rows])
                break
        else:
            groups.append(rows)
    for rows in groups:
        shifts[np.unique(batches[rows])] -= shifts[batches[rows]].mean(0)
    return shifts


def _common_shift(
    left: np.ndarray, right: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    if min(len(left), len(right)) < 2 * _FEWEST_CELLS:
        return None
    points = np.vstack([left, right])
    is_right = np.arange(len(points)) >= len(left)
    states = propose_states(points, is_right, rng)
    sizes = side_sizes(states, is_right)
    if len(both := np.flatnonzero(sizes.min(0) >= _FEWEST_CELLS)) < 2:
        return None
    means = side_means(points, states, is_right)
    moves, chance = (means[1] - means[0])[both], (1 / sizes[:, both]).sum(0)
    variance = np.square(points - means[is_right.astype(int), states]).sum(1).mean()
    typical = np.quantile(moves, 0.5, axis=0, weights=1 / chance, method="inverted_cdf")
    allowed = np.hypot(_MISS * np.linalg.norm(typical), _ERRORS * np.sqrt(variance * chance))
    agree = np.linalg.norm(moves - typical, axis=1) <= allowed
    if not agree.any():
        return None
    shift = np.average(moves[agree], 0, 1 / chance[agree])
    gaps = separations(points - is_right[:, None] * shift, states)
    clouds = connected_components(gaps < _APART, directed=False)[1]
    return shift if len(set(clouds[both[agree]])) > 1 else None
