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

    @classmethod
    def of(cls, matrix: sparse.csr_matrix, device: torch.device) -> "SparseCounts":
        """``matrix`` is float32, with no repeated entries and no stored zeros."""
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        totals = matrix @ np.ones(matrix.shape[1], np.float32)
        arrays = (rows, matrix.indices.astype(np.int64), matrix.data, totals)
        tensors = [torch.from_numpy(array).to(device) for array in arrays]
        return cls(tensors[0], tensors[1], tensors[2], tensors[3], matrix.shape)

    @cached_property
    def _positions(self) -> Tensor:
        return self.rows * self.shape[1] + self.columns

    def dense(self, values: Tensor) -> Tensor:
        """A cells by genes matrix with ``values`` at the entries, and zeros elsewhere."""
        flat = values.new_zeros(self.shape[0] * self.shape[1])
        return flat.scatter_(0, self._positions, values).view(self.shape)

    def pick(self, table: Tensor) -> Tensor:
        """The entries' values in ``table``, which is per gene, or cells by genes."""
        return table.reshape(-1).gather(0, self.columns if table.ndim == 1 else self._positions)
