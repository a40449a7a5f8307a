"""Telling counts, fractional ones included, from values that were transformed."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

_SAMPLE_CELLS = 1000
_LARGEST_LOG = 25
_LARGEST_COUNT = 1e9
# Share of cells that must look transformed. It is low because one batch of a merged file may be.
_TELLING_SHARE = 0.05


def why_not_counts(
    matrix: sparse.csr_matrix, cells: Sequence[str], genes: Sequence[str]
) -> str | None:
    """Describe what the matrix holds in place of counts, or return None if it holds counts."""
    if not matrix.nnz:
        return "holds only zeros"
    for flawed, kind in [
        (~np.isfinite(matrix.data), "NaN or infinite values"),
        (matrix.data < 0, "negative values, as scaled data does"),
        (matrix.data > _LARGEST_COUNT, "values too large for counts"),
    ]:
        if flawed.any():
            entry = flawed.argmax()
            cell = cells[int(np.searchsorted(matrix.indptr, entry, side="right")) - 1]
            gene = genes[matrix.indices[entry]]
            return f"holds {kind} ({matrix.data[entry]:g} in cell {cell!r}, gene {gene!r})"

    filled = np.flatnonzero(np.diff(matrix.indptr))
    sample = matrix[filled[:: -(-len(filled) // _SAMPLE_CELLS)]].astype(np.float64)
    fractional = is_fractional(sample)
    # Counts downsampled to one depth have equal totals too, but they still hold ones.
    if _has_equal_totals(sample) and (fractional or np.median(_smallest(sample)) > 1):
        return "holds normalised values (its cells have equal totals)"
    if fractional and _is_logged(sample):
        return "holds log-transformed values"
    if fractional and _is_rescaled(sample):
        return "holds normalised values (each cell's counts times a size factor)"
    return None


def is_fractional(matrix: sparse.csr_matrix) -> bool:
    return matrix.dtype.kind == "f" and not _is_whole(matrix.data).all()


def cell_totals(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.sum(axis=1, dtype=np.float64)).ravel()


def _is_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) < 1e-3


def _smallest(sample: sparse.csr_matrix) -> np.ndarray:
    return np.minimum.reduceat(sample.data, sample.indptr[:-1])


def _has_equal_totals(sample: sparse.csr_matrix) -> bool:
    totals = cell_totals(sample)
    return len(totals) >= 5 and np.mean(np.abs(totals / np.median(totals) - 1) < 0.01) > 0.9


def _is_multiple_of_counts(sample: sparse.csr_matrix) -> np.ndarray:
    """For each cell, whether all its values are whole multiples of its smallest."""
    starts = sample.indptr[:-1]
    multiples = sample.data / np.repeat(_smallest(sample), np.diff(sample.indptr))
    enough_evidence = np.add.reduceat(multiples > 1.5, starts, dtype=int) >= 3
    return enough_evidence & np.logical_and.reduceat(_is_whole(multiples), starts)


def _is_rescaled(sample: sparse.csr_matrix) -> bool:
    # Ambient correction may scale a cell too, but only a little, and only downwards.
    factor = _smallest(sample)
    unlike_correction = ((factor < 0.5) | (factor > 1)) & ~_is_whole(factor)
    return np.mean(_is_multiple_of_counts(sample) & unlike_correction) > _TELLING_SHARE


def _is_logged(sample: sparse.csr_matrix) -> bool:
    capped = sample.minimum(_LARGEST_LOG)
    fractional_cell = ~_is_whole(_smallest(sample))
    for base in (np.e, 2, 10):
        undone = (capped * np.log(base)).expm1()
        # Undoing a large value gives a float with no fraction, which proves nothing.
        small = undone.max(axis=1).toarray().ravel() < 1e7
        if np.mean(_is_multiple_of_counts(undone) & fractional_cell & small) > _TELLING_SHARE:
            return True
        if small.all() and _has_equal_totals(undone):
            return True
    if sample.max() > _LARGEST_LOG or sample.shape[0] < 20:
        return False
    # Counts vary at least as much as their mean; the logs of abundant genes vary far less.
    abundant = sample[:, np.argsort(-np.asarray(sample.sum(axis=0)).ravel())[:20]].toarray()
    abundant = abundant[:, abundant.any(axis=0)]
    return np.median(abundant.var(axis=0) / abundant.mean(axis=0)) < 0.5
