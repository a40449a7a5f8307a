"""One p-value for each event."""

import numpy as np


def simes(p_value: np.ndarray, event: np.ndarray) -> np.ndarray:
    """A p-value for each event from its junctions'. Two that mirror each other cost nothing."""
    order = np.lexsort((p_value, event))
    _, first, sizes = np.unique(event[order], return_index=True, return_counts=True)
    rank = np.arange(len(order)) - np.repeat(first, sizes) + 1
    return np.minimum.reduceat(p_value[order] * np.repeat(sizes, sizes) / rank, first)
