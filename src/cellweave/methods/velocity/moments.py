"""Counts, normalised by cell and averaged over each cell's neighbours."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import inplace_row_scale

from cellweave.data.count_checks import cell_totals
from cellweave.data.dispersions import most_dispersed
from cellweave.data.large.streamed import Matrix
from cellweave.graph.maps import principal_components
from cellweave.graph.neighbours import Neighbours

_CHUNK_CELLS = 10_000


class Scale(NamedTuple):
    """What takes each gene of a layer to the range from 0 to 1."""

    low: np.ndarray
    span: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Scale:
        return cls(values.min(0), np.ptp(values, axis=0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.low) / np.where(self.span > 0, self.span, 1)).astype(np.float32)


def shared_counts(spliced: Matrix, unspliced: Matrix) -> np.ndarray:
    """Each gene's counts in the cells that have both forms of it."""
    totals = np.zeros(spliced.shape[1])
    for start in range(0, spliced.shape[0], _CHUNK_CELLS):
        pair = spliced[start : start + _CHUNK_CELLS], unspliced[start : start + _CHUNK_CELLS]
        totals += sum(cell_totals(one.multiply(other > 0).T) for one, other in (pair, pair[::-1]))
    return totals


def normalised(counts: sparse.csr_matrix, totals: np.ndarray, depth: float) -> sparse.csr_matrix:
    """``counts``, changed in place to what they would be if each cell's total were ``depth``."""
    factors = (depth / np.where(totals > 0, totals, depth)).astype(np.float32)
    inplace_row_scale(counts, factors)
    return counts


def most_variable(spliced: sparse.csr_matrix, n: int | None) -> np.ndarray:
    """The columns of the ``n`` genes with the highest dispersion for their mean."""
    if n is None or n >= spliced.shape[1]:
        return np.arange(spliced.shape[1])
    return most_dispersed(spliced.log1p(), n)


def expression_space(
    sample: sparse.csr_matrix, blocks: Iterable[sparse.csr_matrix] | None, n_pcs: int, seed: int
) -> np.ndarray:
    """The principal components of a ``sample``; or of all cells' ``blocks``, on its axes."""
    logs = sample.log1p()
    components = principal_components(logs, seed, n_pcs).astype(np.float32)
    if blocks is None:
        return components
    axes = logs.T @ components / np.square(components).sum(0).clip(1e-12)
    centre = (logs @ axes).mean(0)
    return np.concatenate([block.log1p() @ axes - centre for block in blocks]).astype(np.float32)


def averaging(neighbours: Neighbours) -> sparse.csr_matrix:
    """Rows that average a cell, its neighbours, and the cells whose neighbour it is."""
    links = neighbours.matrix(np.ones(neighbours.indices.shape, np.float32))
    links = (links + links.T + sparse.identity(links.shape[0], np.float32)).sign()
    return normalised(links, cell_totals(links), 1)
