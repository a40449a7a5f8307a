"""Where groups of points lie."""

import numpy as np
from scipy.spatial.distance import cdist


def group_means(points: np.ndarray, groups: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    members = (groups == np.arange(n)[:, None]).astype(points.dtype)
    sizes = members.sum(1)
    return members @ points / np.maximum(sizes, 1)[:, None], sizes


def side_means(points: np.ndarray, states: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Two sides by states by dimensions."""
    n = states.max() + 1
    return group_means(points, is_right * n + states, 2 * n)[0].reshape(2, n, -1)


def side_sizes(states: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    n_states = states.max() + 1
    return np.bincount(is_right * n_states + states, minlength=2 * n_states).reshape(2, -1)


def separations(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Between each two groups, the distance in their standard deviations along the line between.

    The halves of one round cloud are 2.7 apart, and those of an even stretch 3.5.
    """
    centres, _ = group_means(points, groups, groups.max() + 1)
    spreads = np.stack(
        [(points[groups == g] @ (centres - centre).T).var(0) for g, centre in enumerate(centres)]
    )
    return cdist(centres, centres, "sqeuclidean") / np.sqrt((spreads + spreads.T) / 2 + 1e-12)
