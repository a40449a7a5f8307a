"""Which cells of a large study are clustered and mapped."""

import numpy as np

from cellweave.graph.neighbours import exact_neighbours

_LONELY_SHARE = 0.2
# A type with fewer than about one cell in a thousand has too few of these to be near.
_LANDMARKS, _NEAREST = 3000, 5


def representatives(
    points: np.ndarray, rows: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to ``most`` of ``rows``: those in the emptiest places, and a random sample of the rest."""
    rows = rng.permutation(rows)
    if len(rows) > most:
        landmarks = points[rows[-_LANDMARKS:]]
        emptiness = exact_neighbours(landmarks, _NEAREST, points[rows]).distances[:, -1]
        lonely = np.argsort(-emptiness, kind="stable")[: int(_LONELY_SHARE * most)]
        rows = np.concatenate([rows[lonely], np.delete(rows, lonely)])
    return np.sort(rows[:most])
