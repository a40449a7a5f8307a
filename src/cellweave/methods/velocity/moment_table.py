"""Cells' moments, read a few rows at a time in the form that the module takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.methods.velocity.module import VELOVIModule


def dense(values: Any) -> np.ndarray:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32)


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
        both = np.stack([dense(self.unspliced[rows]), dense(self.spliced[rows])], 1)
        in_order = np.array_equal(self.columns, np.arange(both.shape[-1]))
        return both if in_order else both.take(self.columns, -1)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        """A missing gene has its mean in the training data."""
        module = self.module
        scaled = (
            torch.from_numpy(self.unscaled(rows)).to(module.device) - module.low
        ) / module.span
        if missing := np.flatnonzero(self.columns < 0).tolist():
            scaled[..., missing] = module.centre[..., missing]
        return scaled
