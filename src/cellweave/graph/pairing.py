"""Which cells of two sides could be in the same state, going by their place among the others.

This only proposes, and each method has its own test.
"""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.spatial.distance import cdist

from cellweave.graph.groups import group_means

_CLUSTERED_CELLS = 2500
_MOST_CLUSTERS = 30
_ROUNDS = 4


def propose_states(
    points: np.ndarray, is_right: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A state for each cell, after the right side's clusters are laid on their nearest peers."""
    left, _ = _clusters(points[~is_right], rng)
    right, members = _clusters(points[is_right], rng)
    points = points.copy()
    points[is_right] += _shifts(left, right)[members]
    centres, states = _clusters(points, rng)
    for _ in range(_ROUNDS):
        (first, n_first), (second, n_second) = (
            group_means(points[side], states[side], len(centres)) for side in (~is_right, is_right)
        )
        # A few strays from one side are not to draw a whole state of the other.
        fewer, more = np.minimum(n_first, n_second), np.maximum(n_first, n_second)
        trust = fewer / (fewer + 3 + more / 10)
        points[is_right] += (trust[:, None] * (first - second))[states[is_right]]
        states = vq(points, group_means(points, states, len(centres))[0])[0]
    return np.unique(states, return_inverse=True)[1]


def _clusters(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    sample = rng.permutation(points)[:_CLUSTERED_CELLS]
    # Even a handful of cells can be of several types.
    wanted = np.clip(round(len(points) ** 0.5 / 2), min(len(points), 5), _MOST_CLUSTERS)
    # Each seed is the best of a few far cells, so that a small, distinct type gets one.
    seeds, distances = [sample[0]], np.square(sample - sample[0]).sum(1, dtype=np.float64)
    while len(seeds) < wanted and distances.any():
        drawn = sample[rng.choice(len(sample), 6, p=distances / distances.sum())]
        options = np.minimum(distances, cdist(drawn, sample, "sqeuclidean"))
        best = options.sum(1).argmin()
        seeds, distances = [*seeds, drawn[best]], options[best]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of empty clusters
        centres = kmeans2(sample, np.stack(seeds), minit="matrix")[0]
    used, members = np.unique(vq(points, centres)[0], return_inverse=True)
    return centres[used], members


def _shifts(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """What takes each of the right side's centres to where the left side would have it."""
    gaps = np.concatenate([np.sort(cdist(c, c))[:, 1:2].ravel() for c in (left, right)])
    width = 1e-9 + (np.median(gaps) ** 2 if len(gaps) else 1)

    def cost(shift: np.ndarray) -> float:
        # The logarithm lets a cluster without a peer stay without one.
        misses = np.log1p(cdist(left, right + shift, "sqeuclidean") / width)
        return misses.min(0).mean() + misses.min(1).mean() + 0.2 * np.log1p(shift @ shift / width)

    each_pair = (left[:, None] - right).reshape(-1, left.shape[1])
    shifts = np.tile(min([0 * left[0], *each_pair], key=cost), (len(right), 1))
    for is_local in [False] * 2 + [True] * 6:
        distances = cdist(left, right + shifts)
        paired = np.flatnonzero(distances.argmin(1)[distances.argmin(0)] == np.arange(len(right)))
        misses = left[distances.argmin(0)[paired]] - (right + shifts)[paired]
        near = np.exp(-cdist(right, right[paired], "sqeuclidean") / (2 * width))
        near = near + 1e-3 if is_local else np.ones_like(near)
        shifts += near @ misses / near.sum(1, keepdims=True)
    return shifts
