"""Taking a matrix of any storage apart into chunks of rows, and putting counts together again."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from cellweave.data.large.streamed import StreamedCounts

# Cells × junctions in a chunk, so that even a dense one is small.
_CHUNK_PAIRS = 2**22
_BAND_ENTRIES = 2**23
_MOST_BANDS = 16


def chunk_rows(n_columns: int) -> int:
    return max(1, _CHUNK_PAIRS // max(1, n_columns))


def row_chunks(values: Any) -> Iterator[sparse.csr_matrix]:
    """Copies of ``chunk_rows`` rows at a time, as canonical float64 CSR with no stored zeros."""
    layout = getattr(values, "format", "dense")
    if layout not in ("dense", "csr", "csc"):
        values, layout = values.tocsr(), "csr"
    n_rows, n_columns = values.shape
    step = chunk_rows(n_columns)
    if isinstance(values, StreamedCounts):
        yield from (values[n : n + step].astype(np.float64) for n in range(0, n_rows, step))
    elif layout == "dense":
        for start in range(0, n_rows, step):
            yield sparse.csr_matrix(np.asarray(values[start : start + step], dtype=np.float64))
    elif layout == "csr":
        yield from _compressed_chunks(values, n_columns)
    else:
        for band in _row_bands(values, step):
            yield from _compressed_chunks(band, n_columns)


def stack_counts(chunks: Iterable[sparse.csr_matrix], n_columns: int) -> sparse.csr_matrix:
    """Stack rows as int32. The arrays grow in place, where ``vstack`` would hold them twice."""
    data, indices = np.empty(0, np.int32), np.empty(0, np.int32)
    lengths = [np.zeros(1, np.int64)]
    for chunk in chunks:
        filled = len(data)
        for whole, part in ((data, chunk.data), (indices, chunk.indices)):
            whole.resize(filled + chunk.nnz, refcheck=False)
            whole[filled:] = part
        lengths.append(np.diff(chunk.indptr))
    # SciPy narrows the offsets if they fit in 32 bits, and widens the indices if they do not.
    indptr = np.concatenate(lengths).cumsum(dtype=np.int64)
    return sparse.csr_matrix((data, indices, indptr), shape=(len(indptr) - 1, n_columns))


def _arrays(values: Any) -> list[Any]:
    """A compressed matrix's three arrays, whether in memory or on disk."""
    names = ("data", "indices", "indptr")
    return [getattr(values, n) if sparse.issparse(values) else values.group[n] for n in names]


def _compressed_chunks(values: Any, width: int) -> Iterator[sparse.csr_matrix]:
    """Chunks along the compressed axis: rows of CSR, or columns of CSC."""
    data, indices, indptr = _arrays(values)
    indptr, step = np.asarray(indptr[:], dtype=np.int64), chunk_rows(width)
    for start in range(0, len(indptr) - 1, step):
        offsets = indptr[start : start + step + 1]
        span = slice(offsets[0], offsets[-1])
        chunk = sparse.csr_matrix(
            (np.array(data[span], np.float64), np.array(indices[span]), offsets - offsets[0]),
            shape=(len(offsets) - 1, width),
        )
        # SciPy's routines crash on a damaged file's indices.
        chunk.check_format(full_check=True)
        chunk.sum_duplicates()
        chunk.eliminate_zeros()
        yield chunk


def _row_bands(values: Any, step: int) -> Iterator[sparse.csr_matrix]:
    """Rows of a CSC matrix. Any of them cost a pass over it all, so many are taken at once."""
    n_rows = values.shape[0]
    n_bands = min(_MOST_BANDS, 1 + len(_arrays(values)[0]) // _BAND_ENTRIES)
    height = step * max(1, -(-n_rows // (step * n_bands)))
    for start in range(0, n_rows, height):
        parts = (part[:, start : start + height] for part in _compressed_chunks(values, n_rows))
        yield sparse.vstack(list(parts), format="csr").T.tocsr()
