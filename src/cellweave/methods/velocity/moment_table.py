"""Cells' moments, read a few rows at a time in the form that the module takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.methods.velocity.module import VELOVIModule

_RUN_ROWS = 4096


def dense(values: Any) -> np.ndarray:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32)


def rows_of(table: Any, rows: np.ndarray) -> np.ndarray:
    """A table on disk is read in runs of rows, which is far quicker than a row at a time."""
    if isinstance(table, np.ndarray) or hasattr(table, "nnz"):
        return dense(table[rows])
    found, runs = np.empty((len(rows), table.shape[1]), np.float32), rows // _RUN_ROWS
    for run in np.unique(runs):
        wanted = rows[runs == run]
        found[runs == run] = table[wanted.min() : wanted.max() + 1][wanted - wanted.min()]
    return found


@dataclass(frozen=True)
class MomentTable:
    """``columns`` holds the place of each of the module's genes, or -1 where there is none."""

    module: VELOVIModule
    unspliced: Any
    spliced: Any
    columns: np.ndarray

    def __len__(self) -> int:
        return self.spliced.shape[0]

    def unscaled(self, rows: np.ndarray) -> np.ndarray:
        both = np.stack([rows_of(self.unspliced, rows), rows_of(self.spliced, rows)], 1)
        in_order = np.array_equal(self.columns, np.arange(both.shape[-1]))
        return both if in_order else both.take(self.columns, -1)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self.scaler()(torch.from_numpy(self.unscaled(rows)).to(self.module.device))

    def scaler(self) -> Callable[[Tensor], Tensor]:
        """Scales moments on the module's device. A missing gene has its mean in training."""
        module, missing = self.module, None
        if (self.columns < 0).any():
            missing = torch.from_numpy(self.columns < 0).to(module.device)

        def scale(moments: Tensor) -> Tensor:
            scaled = (moments - module.low) / module.span
            return scaled if missing is None else torch.where(missing, module.centre, scaled)

        return scale
