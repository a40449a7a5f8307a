"""The two marker heads: what they are asked to predict, and their losses."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from torch import Tensor
from torch.nn.functional import mse_loss

from cellweave.nn.contrastive import nt_xent, similarity

if TYPE_CHECKING:
    from cellweave.methods.hvae.params import HVAEParams

_BINS = 10
_PROFILE_TEMPERATURE = 0.1


class MarkerLoss:
    def __init__(
        self,
        counts: sparse.csr_matrix,
        markers: np.ndarray,
        batches: np.ndarray,
        params: "HVAEParams",
    ) -> None:
        self._params = params
        self._batches = batches
        self._cross_batch = params.gene_contrastive_cross_batch_only and batches.max() > 0
        values = counts[:, markers]
        if not params.is_published:
            totals = np.asarray(counts.sum(axis=1)).ravel()
            values.data *= np.repeat(1e4 / np.maximum(totals, 1), np.diff(values.indptr))
        self._values = values.log1p()
        self._origin, self._unit = self._origin_and_unit()

    def __call__(self, output: Tensor, targets: Tensor, batches: Tensor) -> Tensor:
        """The loss of the head's ``output`` for cells with these ``targets``."""
        if not self._params.use_gene_contrastive:
            return mse_loss(output, targets)
        if self._cross_batch:
            candidates = (batches[:, None] != batches).float()
        else:
            candidates = output.new_ones(len(output), len(output)).fill_diagonal_(0)
        weigh = laplacian_positives if self._params.is_published else profile_positives
        return nt_xent(output, weigh(targets, candidates), candidates, self._params.temperature)

    def targets(self, cells: np.ndarray) -> np.ndarray:
        batch = self._batches[cells]
        values = (self._values[cells].toarray() - self._origin[batch]) / self._unit[batch]
        if self._params.use_gene_contrastive:
            return values
        return np.minimum(np.floor(values * _BINS), _BINS - 1) / _BINS

    def _origin_and_unit(self) -> tuple[np.ndarray, np.ndarray]:
        """Batches by markers: the value that maps to 0, and the distance from it to 1."""
        values, published = self._values, self._params.is_published
        by_batch = [values[self._batches == batch] for batch in range(self._batches.max() + 1)]
        origin = np.zeros((len(by_batch), values.shape[1]))
        if self._params.use_gene_contrastive and published:
            unit = origin + 1
        elif self._params.use_gene_contrastive:
            origin = np.vstack([np.asarray(part.mean(axis=0)) for part in by_batch])
            variance = values.power(2).mean(axis=0) - np.square(values.mean(axis=0))
            unit = np.sqrt(np.maximum(np.asarray(variance), 0.01))
        elif published:
            origin = np.vstack([part.min(axis=0).toarray() for part in by_batch])
            unit = np.vstack([part.max(axis=0).toarray() for part in by_batch]) - origin
        else:
            # One scale for all batches, which neither an outlier nor a stray count can set.
            by_marker = values.tocsc()
            columns = np.split(by_marker.data, by_marker.indptr[1:-1])
            unit = np.array([np.quantile(column, 0.99) if len(column) else 1 for column in columns])
        unit = np.broadcast_to(np.where(unit > 0, unit, 1), origin.shape)
        return origin.astype(np.float32), unit.astype(np.float32)


def laplacian_positives(values: Tensor, candidates: Tensor) -> Tensor:
    """The published weights: a Laplacian kernel on each marker, normalised, then averaged."""
    if len(values) < 2:
        return candidates
    total = values.new_zeros(candidates.shape)
    for marker in (values / values.std(0).clamp(min=1e-4)).T:
        kernel = (marker[:, None] - marker).abs_().neg_().exp_().mul_(candidates)
        total.addcdiv_(kernel, kernel.sum(1, keepdim=True) + 1e-10)
    return total / values.shape[1]


def profile_positives(values: Tensor, candidates: Tensor) -> Tensor:
    """Weights on the cells whose whole marker profile points the same way."""
    return similarity(values, candidates, _PROFILE_TEMPERATURE).softmax(1).mul_(candidates)
