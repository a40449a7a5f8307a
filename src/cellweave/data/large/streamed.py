"""Counts too large to hold, behind the part of a CSR matrix's interface that the methods use.

One pass copies them to a scratch file, whatever their format. Any rows can then be read at once,
so minibatches are shuffled as in memory, and training gives the same result bit for bit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from anndata.abc import CSRDataset
from scipy import sparse

from cellweave.core.limits import require_memory
from cellweave.data.large.scratch import Scratch

_BLOCK_ENTRIES = 2**21
_BLOCK_ROWS = 20_000

Step = Callable[[sparse.csr_matrix], sparse.csr_matrix]


# AnnData takes it for a matrix on disk, though it has no HDF5 or zarr group to offer.
@CSRDataset.register
@dataclass(frozen=True, eq=False, repr=False)
class StreamedCounts:
    """A mask of rows gives more of these. Any other index gives a matrix, as AnnData expects."""

    format = "csr"

    _scratch: Scratch
    # The rows of the scratch file that this view holds, and what is done to each block of them.
    rows: np.ndarray
    _steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, blocks: Iterable[sparse.csr_matrix]) -> StreamedCounts:
        """``blocks`` are consecutive rows, with sorted entries and no stored zeros."""
        scratch = Scratch(blocks)
        return cls(scratch, np.arange(len(scratch.lengths)))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self[:0].shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self[:0].dtype

    @cached_property
    def nnz(self) -> int:
        return int(self.getnnz(axis=1).sum())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            rows, columns = (part if isinstance(part, slice) else np.ravel(part) for part in index)
            steps = (*self._steps, lambda block: block[:, columns])
            return replace(self, rows=self.rows[rows], _steps=steps).to_memory()
        if np.asarray(index).dtype == bool:
            return replace(self, rows=self.rows[index])
        block = self._scratch.read(np.atleast_1d(self.rows[index]))
        for step in self._steps:
            block = step(block)
        return block

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        return np.concatenate([block @ vector for block in self.blocks()])

    def sum(self, axis: int) -> np.ndarray:
        return self._along(axis, lambda block: block.sum(axis).A1)

    def getnnz(self, axis: int) -> np.ndarray:
        if axis == 1 and not self._steps:
            return self._scratch.lengths[self.rows]
        return self._along(axis, lambda block: block.getnnz(axis))

    def blocks(self) -> Iterator[sparse.csr_matrix]:
        typical = 1 + self._scratch.lengths.mean()
        size = int(np.clip(_BLOCK_ENTRIES / typical, 1, _BLOCK_ROWS))
        return (self[start : start + size] for start in range(0, len(self.rows) or 1, size))

    def then(self, step: Step) -> StreamedCounts:
        view = replace(self, _steps=(*self._steps, step))
        # A few chosen genes will be read often, and are worth a file of their own.
        return view if view.shape[1] > self.shape[1] / 2 else StreamedCounts.of(view.blocks())

    def to_memory(self) -> sparse.csr_matrix:
        require_memory(2 * self.nnz * (4 + self.dtype.itemsize), "Holding these counts")
        return sparse.vstack(list(self.blocks()), format="csr")

    tocsr = to_memory

    def __reduce__(self) -> Any:
        """Another process cannot open the scratch file."""
        return sparse.csr_matrix, (self.to_memory(),)

    def _along(self, axis: int, figure: Callable[[sparse.csr_matrix], np.ndarray]) -> Any:
        parts = map(figure, self.blocks())
        return np.concatenate(list(parts)) if axis == 1 else sum(parts)


type Matrix = sparse.csr_matrix | StreamedCounts


def blocks_of(matrix: Matrix) -> Iterator[sparse.csr_matrix]:
    return matrix.blocks() if isinstance(matrix, StreamedCounts) else iter([matrix])


def blockwise(matrix: Matrix, step: Step) -> Matrix:
    """``step(matrix)``, for a step that treats each row alone."""
    return matrix.then(step) if isinstance(matrix, StreamedCounts) else step(matrix)


def columns_of(matrix: Matrix, columns: np.ndarray | slice) -> Matrix:
    """``matrix[:, columns]``, without loading counts that are streamed."""
    return blockwise(matrix, lambda block: block[:, columns])
