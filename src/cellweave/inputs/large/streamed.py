"""Counts too large to hold, behind the part of a CSR matrix's interface that the methods use.

One pass copies them to a scratch file, whatever their format. Any rows can then be read at once,
so minibatches are shuffled as in memory, and training gives the same result bit for bit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from anndata._core import views
from anndata.abc import CSRDataset
from scipy import sparse

from cellweave.inputs.large.scratch import Scratch
from cellweave.limits import require_memory

_BLOCK_ENTRIES = 2**21
_BLOCK_ROWS = 20_000

Step = Callable[[sparse.csr_matrix], sparse.csr_matrix]


@dataclass(frozen=True, eq=False, repr=False)
class StreamedCounts(CSRDataset):
    """Row numbers give a matrix in memory. A mask of rows, or any columns, give more of these."""

    _scratch: Scratch
    # The rows of the scratch file that this view holds, and what is done to each block of them.
    rows: np.ndarray
    _steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, blocks: Iterable[sparse.csr_matrix]) -> "StreamedCounts":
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
            return replace(self, rows=self.rows[rows]).then(lambda block: block[:, columns])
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

    def then(self, step: Step) -> "StreamedCounts":
        view = replace(self, _steps=(*self._steps, step))
        # A few chosen genes will be read often, and are worth a file of their own.
        return view if view.shape[1] > self.shape[1] / 2 else StreamedCounts.of(view.blocks())

    def copy(self) -> "StreamedCounts":
        """Nothing can change it. AnnData calls this."""
        return self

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


# anndata 0.13 asks for a view of X when it is sliced, and has no public way to offer one.
if hasattr(views, "_as_view_dispatch"):
    views._as_view_dispatch.register(StreamedCounts, lambda counts, _: counts)

Matrix: TypeAlias = sparse.csr_matrix | StreamedCounts


def blocks_of(matrix: Matrix) -> Iterator[sparse.csr_matrix]:
    return matrix.blocks() if isinstance(matrix, StreamedCounts) else iter([matrix])


def blockwise(matrix: Matrix, step: Step) -> Matrix:
    """``step(matrix)``, for a step that treats each row alone."""
    return matrix.then(step) if isinstance(matrix, StreamedCounts) else step(matrix)
