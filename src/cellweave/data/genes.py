"""Genes by name. Columns that share a name count as one gene, and their counts are summed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.counts import is_gene
from cellweave.data.large.streamed import Matrix, blockwise


def counts_of(matrix: Matrix, var: pd.DataFrame, genes: Sequence[str]) -> Matrix:
    """Float32 counts of the distinct ``genes``, in that order; zeros for any that are absent."""
    places = np.where(is_gene(var), pd.Index(genes).get_indexer(var.index), -1)
    if np.array_equal(places, np.arange(len(genes))):
        return blockwise(matrix, lambda block: block.astype(np.float32, copy=False))
    mover = column_mover(places, len(genes), np.float32)

    def selected(block: sparse.csr_matrix) -> sparse.csr_matrix:
        product = block.astype(np.float32, copy=False) @ mover
        product.sort_indices()
        return product

    return blockwise(matrix, selected)


def column_mover(places: np.ndarray, width: int, dtype: Any) -> sparse.csr_matrix:
    """A product with this adds each column to its place, and drops those whose place is -1."""
    kept = np.flatnonzero(places >= 0)
    return sparse.csr_matrix(
        (np.ones(len(kept), dtype), (kept, places[kept])), (len(places), width)
    )


def gene_names(var: pd.DataFrame) -> pd.Index:
    """The distinct names of the gene expression features."""
    return var.index[is_gene(var)].unique()


def cells_per_gene(matrix: Matrix) -> np.ndarray:
    return matrix.getnnz(axis=0)


def log_normalised(counts: sparse.csr_matrix, totals: np.ndarray) -> sparse.csr_matrix:
    """log(1 + counts per 10,000 of each cell's total)."""
    logs = counts.copy()
    logs.data = np.log1p(
        1e4 * logs.data / np.repeat(totals, np.diff(logs.indptr)), dtype=np.float32
    )
    return logs


def require_unique(names: pd.Index, kind: str) -> None:
    """For values that, unlike counts of genes, cannot be summed."""
    if not names.is_unique:
        repeated = listing(names[names.duplicated()].unique())
        raise InputError(f"The {kind} {repeated} are repeated. Make their names unique.")
