"""UMAP's layout of a neighbour graph.

umap-learn compiles its own for ten seconds in every process, and igraph's leaves types mixed.
"""

import numpy as np
from scipy import sparse

# The curve of similarity against distance for scanpy's min_dist of 0.5, and UMAP's other defaults.
_A, _B = 0.583, 1.334
_NEGATIVE_RATE, _CLIP = 5, 4.0
_STEPS, _STRANGERS = 250, 8
_ADAM = 0.5, 0.9


def umap_layout(weights: sparse.csr_matrix, start: np.ndarray, seed: int) -> np.ndarray:
    """``weights`` is symmetric. All points move at once, under Adam. Places are complex numbers."""
    rng, n = np.random.default_rng(seed), len(start)
    places = (10 * start / np.abs(start).max() + rng.normal(0, 0.01, (n, 2))).astype(np.float32)
    edges, degrees = sparse.triu(weights).tocoo(), weights.sum(1).A1.astype(np.float32)
    mean, square = np.zeros((2, n, 2), np.float32)
    for step in range(_STEPS):
        points = places.view(np.complex64).ravel()
        drawn = np.flatnonzero(rng.random(edges.nnz, np.float32) < edges.data)
        heads, tails = edges.row[drawn], edges.col[drawn]
        gaps = points[heads] - points[tails]
        squares = gaps.real**2 + gaps.imag**2 + 1e-6
        curve = _A * squares**_B
        # Each edge is drawn from both its ends.
        pulls = gaps * (-4 * _B * curve / (squares * (1 + curve)))
        force = np.column_stack(
            [np.bincount(heads, p, n) - np.bincount(tails, p, n) for p in (pulls.real, pulls.imag)]
        )
        gaps = points - points[rng.integers(n, size=(_STRANGERS, n))]
        squares = gaps.real**2 + gaps.imag**2
        pushes = gaps * (2 * _B / ((0.001 + squares) * (1 + _A * squares**_B)))
        pushes = pushes.view(np.float32).clip(-_CLIP, _CLIP).mean(0).reshape(n, 2)
        # Repulsion sets in gradually, so that groups gather before they spread.
        force += min(1, 4 * step / _STEPS) * _NEGATIVE_RATE * degrees[:, None] * pushes
        mean += (1 - _ADAM[0]) * (force - mean)
        square += (1 - _ADAM[1]) * (force**2 - square)
        places += (1 - step / _STEPS) * mean / (np.sqrt(square) + 1e-7)
    return places - places.mean(0)
