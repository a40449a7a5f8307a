"""Sparse rows in a nameless temporary file, which goes with the process however that ends."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from cellweave.core.errors import InputError

_CURE = "Set TMPDIR to a folder on a local disk with room for them."


def require_scratch(n_bytes: float, source: object) -> None:
    if n_bytes > (free := shutil.disk_usage(folder := tempfile.gettempdir()).free):
        raise InputError(
            f"The counts of {source} are too large for memory, and need about {n_bytes / 1e9:,.1f} "
            f"GB in {folder}, where {free / 1e9:,.1f} GB is free. {_CURE}"
        )


class Scratch:
    def __init__(self, blocks: Iterable[sparse.csr_matrix]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._lock = threading.Lock()
        self.lengths = np.concatenate([self._append(block) for block in blocks])
        self._ends = self.lengths.cumsum(dtype=np.int64)

    def read(self, rows: np.ndarray) -> sparse.csr_matrix:
        ends, lengths = self._ends[rows], self.lengths[rows]
        starts, indptr = ends - lengths, np.append(0, lengths.cumsum(dtype=np.int64))
        entries = np.empty(indptr[-1], self._entry)
        # Rows that follow one another take one read.
        runs = np.flatnonzero(starts != np.append(-1, ends)[:-1])
        size, places = entries.itemsize, indptr[np.append(runs, len(rows))].tolist()
        buffer = entries.view(np.uint8).data
        with self._lock:
            for start, low, high in zip(starts[runs].tolist(), places, places[1:], strict=False):
                self._file.seek(start * size)
                self._file.readinto(buffer[low * size : high * size])
        arrays = entries["value"].copy(), entries["column"].copy(), indptr
        return sparse.csr_matrix(arrays, (len(rows), self._width))

    def _append(self, block: sparse.csr_matrix) -> np.ndarray:
        self._width = block.shape[1]
        self._entry = np.dtype([("value", block.dtype), ("column", np.int32)])
        entries = np.empty(block.nnz, self._entry)
        entries["value"], entries["column"] = block.data, block.indices
        try:
            self._file.write(entries.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"The counts cannot be copied to {tempfile.gettempdir()}: {error}. {_CURE}"
            ) from None
        return np.diff(block.indptr)
