"""Telling counts, fractional ones included, from values that were transformed."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cellweave.data.large.streamed import Matrix, StreamedCounts, blocks_of

_SAMPLE_CELLS = 1000
_LARGEST_LOG = 25
_LARGEST_COUNT = 1e9
_EXACT_IN_FLOAT32 = 2**24
# Share of cells that must look transformed. It is low because one batch of a merged file may be.
_TELLING_SHARE = 0.05


def invalid_values(matrix: Matrix, cells: Sequence[str], genes: Sequence[str]) -> str | None:
    """Describe a value that no count can have, if there is one."""
    if not matrix.nnz:
        return "holds only zeros"
    first_row = 0
    for block in blocks_of(matrix):
        values = block.data
        # NaN fails the comparisons too.
        if len(values) and not (values.min() >= 0 and values.max() <= np.float64(_LARGEST_COUNT)):
            flaws = {
                "NaN or infinite values": ~np.isfinite(values),
                "negative values, as scaled data does": values < 0,
                "values too large for counts": values > _LARGEST_COUNT,
            }
            kind, entry = next((kind, at.argmax()) for kind, at in flaws.items() if at.any())
            cell = cells[first_row + int(np.searchsorted(block.indptr, entry, side="right")) - 1]
            gene = genes[block.indices[entry]]
            return f"holds {kind} ({values[entry]:g} in cell {cell!r}, gene {gene!r})"
        first_row += block.shape[0]
    return None


def signs_of_transformation(matrix: Matrix, *, may_be_scaled: bool = False) -> str | None:
    """Describe how a sample of the cells seems to have been transformed, if it does.

    With ``may_be_scaled``, a factor for each cell does not count.
    """
    filled = np.flatnonzero(matrix.getnnz(axis=1))
    sample = matrix[filled[:: -(-len(filled) // _SAMPLE_CELLS)]].astype(np.float64)
    fractional = is_fractional(sample)
    # Counts downsampled to one depth have equal totals too, but they still hold ones.
    if _has_equal_totals(sample) and (fractional or np.median(_smallest(sample)) > 1):
        return None if may_be_scaled else "holds normalised values (its cells have equal totals)"
    if fractional and _is_logged(sample):
        return "holds log-transformed values"
    if fractional and _is_rescaled(sample):
        problem = "holds normalised values (each cell's counts times a size factor)"
        return None if may_be_scaled else problem
    # Where there are zeros, there are single counts too.
    has_zeros = sample.nnz < 0.8 * np.prod(sample.shape)
    if fractional and has_zeros and np.median(_smallest(sample)) > 1.2:
        return "holds normalised or log-transformed values (most cells have none near 1)"
    return None


def is_fractional(matrix: Matrix) -> bool:
    return matrix.dtype.kind == "f" and not all(_is_whole(b.data).all() for b in blocks_of(matrix))


def cell_totals(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, StreamedCounts):
        return np.concatenate([cell_totals(block) for block in matrix.blocks()])
    totals = np.asarray(matrix.sum(axis=1, dtype=np.float64)).ravel()
    # SciPy adds float32 values in float32, whatever type it is asked for.
    if matrix.dtype == np.float32 and (totals >= _EXACT_IN_FLOAT32).any():
        return cell_totals(matrix.astype(np.float64))
    return totals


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
    # One read shared among three genes also makes every whole count a multiple of the smallest.
    whole = np.add.reduceat(_is_whole(sample.data), sample.indptr[:-1], dtype=int)
    rescaled = (
        _is_multiple_of_counts(sample) & unlike_correction & (whole < np.diff(sample.indptr) / 2)
    )
    return np.mean(rescaled) > _TELLING_SHARE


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
    # Two counts are twice one count, but their log is only about half as much again.
    singles = np.repeat(
        [np.quantile(v, 0.2) for v in np.split(sample.data, sample.indptr[1:-1])],
        np.diff(sample.indptr),
    )
    halfway, double = np.histogram(sample.data / singles, [1.25, 1.85, 2.2])[0]
    if sample.max() < 15 and np.median(singles) < 2 and halfway > 1.3 * double + 20:
        return True
    # Counts vary at least as much as their mean; the logs of abundant genes vary far less.
    abundant = sample[:, np.argsort(-np.asarray(sample.sum(axis=0)).ravel())[:20]].toarray()
    abundant = abundant[:, abundant.any(axis=0)]
    return np.median(abundant.var(axis=0) / abundant.mean(axis=0)) < 0.5


def empty_droplet_limit(totals: np.ndarray) -> float | None:
    """The total up to which barcodes are empty droplets, if most of them are."""
    if len(totals) < 200:
        return None
    threshold = min(500, 0.05 * np.sort(totals)[-10])
    if (empty := totals <= threshold).mean() <= 0.5:
        return None
    # Empty droplets lie far below the cells; a shallow assay's depths run on without a gap.
    typical = np.median(totals[empty])
    return threshold if typical <= 10 or np.median(totals[~empty]) >= 10 * typical else None
