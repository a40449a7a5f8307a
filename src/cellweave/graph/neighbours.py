"""Nearest neighbours."""

import numpy as np
from sklearn.neighbors import NearestNeighbors


def nearest_neighbours(points: np.ndarray, k: int) -> np.ndarray:
    """The indices of each point's ``k`` nearest others, or of all others if there are fewer."""
    search = NearestNeighbors(n_neighbors=min(k, len(points) - 1), algorithm="brute")
    return search.fit(points).kneighbors(return_distance=False)
