"""Which genes tell groups of cells apart."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cellweave.data.columns import rows_by_group
from cellweave.data.count_checks import cell_totals

_CELLS_PER_GROUP = 2000
# Near a droplet's own depth. A larger one gives too much weight to single counts.
_DEPTH = 2000
# Keeps a gene that a small group happens never to vary in from leading the list.
_VARIANCE_FLOOR = 0.05


class Contrasts(NamedTuple):
    """Groups, in sorted order, by genes."""

    scores: np.ndarray
    detected: np.ndarray
    # The mean per 10,000 counts.
    levels: np.ndarray


def contrast_groups(counts: sparse.csr_matrix, groups: np.ndarray) -> Contrasts:
    """Welch's t of log-normalised expression against each other group, averaged over them.

    Every other group counts alike, so that a gene which a small group shares is a poor marker.
    """
    moments, sizes = [], []
    for rows in rows_by_group(groups):
        some = counts[rows[:: -(-len(rows) // _CELLS_PER_GROUP)]].astype(np.float32)
        scaled = _DEPTH * some.data / np.repeat(cell_totals(some), np.diff(some.indptr))
        terms = (values := np.log1p(scaled)), values**2, None, 1e4 / _DEPTH * scaled
        moments.append([np.bincount(some.indices, t, some.shape[1]) / some.shape[0] for t in terms])
        sizes.append(some.shape[0])
    mean, square, detected, levels = np.stack(moments, axis=1).astype(np.float32)
    error = (square - mean**2 + _VARIANCE_FLOOR) / np.array(sizes, np.float32)[:, None]
    scores = [
        ((own - mean) / np.sqrt(own_error + error)).sum(0) / max(len(sizes) - 1, 1)
        for own, own_error in zip(mean, error, strict=True)
    ]
    return Contrasts(np.stack(scores), detected, levels)
