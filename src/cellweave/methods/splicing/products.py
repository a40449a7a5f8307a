"""Matrix products at the observed pairs. On a CPU, SciPy is several times faster than torch."""

from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from cellweave.methods.splicing.pairs import Pairs

_CACHED_PAIRS = 2**14


def weighted_sum(table: Tensor, rows: Tensor, pairs: Pairs, weights: Tensor) -> Tensor:
    """For each cell, the sum over its pairs of a row of ``table``. ``weights`` are constants."""
    if table.is_cpu and not pairs.is_padded:
        return _SparseProduct.apply(table, pairs.matrix(weights, len(table), rows))
    weighted = table.index_select(0, rows) * weights[:, None]
    return table.new_zeros(pairs.n_cells, table.shape[1]).index_add(0, pairs.cells, weighted)


def product_at_pairs(of_cells: Tensor, of_junctions: Tensor, pairs: Pairs) -> Tensor:
    """The entries of ``of_cells @ of_junctions.T`` at the pairs."""
    if of_cells.is_cpu and not pairs.is_padded:
        return _ProductAtPairs.apply(of_cells, of_junctions, pairs)
    left = of_cells.index_select(0, pairs.cells)
    return (left * of_junctions.index_select(0, pairs.junctions)).sum(1)


def _times(matrix: sparse.spmatrix, table: Tensor) -> Tensor:
    return torch.from_numpy(matrix @ table.detach().numpy())


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: sparse.csr_matrix) -> Tensor:
        ctx.matrix = matrix
        return _times(matrix, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _times(ctx.matrix.T, gradient), None


class _ProductAtPairs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.pairs, ones = pairs, left.new_ones(left.shape[1])
        parts = zip(
            pairs.cells.split(_CACHED_PAIRS), pairs.junctions.split(_CACHED_PAIRS), strict=True
        )
        return torch.cat(
            [left.index_select(0, c).mul_(right.index_select(0, j)) @ ones for c, j in parts]
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        matrix = ctx.pairs.matrix(gradient, len(right))
        return _times(matrix, right), _times(matrix.T, left), None
