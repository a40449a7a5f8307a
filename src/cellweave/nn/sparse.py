"""A minibatch of counts as its non-zero entries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


@dataclass(frozen=True)
class SparseCounts:
    rows: Tensor
    columns: Tensor
    values: Tensor
    totals: Tensor
    shape: tuple[int, int]
    # Where there is padding, which entries are not. Padding has the value 0, at any position.
    is_real: Tensor | None = None

    @classmethod
    def of(cls, matrix: sparse.csr_matrix, device: torch.device) -> "SparseCounts":
        """``matrix`` is float32, with no repeated entries and no stored zeros."""
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        totals = matrix @ np.ones(matrix.shape[1], np.float32)
        arrays = (rows, matrix.indices.astype(np.int64), matrix.data, totals)
        tensors = [torch.from_numpy(array).to(device) for array in arrays]
        return cls(tensors[0], tensors[1], tensors[2], tensors[3], matrix.shape)

    @classmethod
    def padded(
        cls,
        columns: Tensor,
        values: Tensor,
        firsts: Tensor,
        lengths: Tensor,
        width: int,
        capacity: int,
    ) -> "SparseCounts":
        """The rows that begin at ``firsts`` in a CSR matrix's arrays, as ``capacity`` entries."""
        slots, ends = torch.arange(capacity, device=values.device), lengths.cumsum(0)
        is_real = slots < ends[-1]
        # Padding is spread out, since a GPU's additions to one place must take turns.
        rows = torch.where(is_real, torch.searchsorted(ends, slots, right=True), slots % len(ends))
        places = (slots + (firsts + lengths - ends).index_select(0, rows)) % len(values)
        values = values.index_select(0, places) * is_real
        totals = values.new_zeros(len(ends)).scatter_add_(0, rows, values)
        columns = columns.index_select(0, places).long()
        return cls(rows, columns, values, totals, (len(ends), width), is_real)

    @cached_property
    def _positions(self) -> Tensor:
        return self.rows * self.shape[1] + self.columns

    def dense(self, values: Tensor) -> Tensor:
        """A cells by genes matrix with ``values`` at the entries, and zeros elsewhere."""
        flat = values.new_zeros(self.shape[0] * self.shape[1])
        if self.is_real is None:
            return flat.scatter_(0, self._positions, values).view(self.shape)
        return flat.scatter_add_(0, self._positions, self.unpadded(values)).view(self.shape)

    def pick(self, table: Tensor) -> Tensor:
        """The entries' values in ``table``, which is per gene, or cells by genes."""
        return table.reshape(-1).gather(0, self.columns if table.ndim == 1 else self._positions)

    def unpadded(self, values: Tensor) -> Tensor:
        """A value for each entry, made 0 for the padding."""
        return values if self.is_real is None else torch.where(self.is_real, values, 0)
