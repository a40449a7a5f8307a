"""Finding the counts among an AnnData's matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.count_checks import invalid_values, signs_of_transformation
from cellweave.data.gene_identity import is_transposed
from cellweave.data.large.stored import stream_if_backed
from cellweave.data.large.streamed import Matrix, StreamedCounts, columns_of

_EXPRESSION_TYPES = ("gene expression", "gex", "rna")
_PARTS = ("spliced", "unspliced", "ambiguous", "mature", "nascent")
_COMPARED_ROWS = 5000


@dataclass(frozen=True)
class Counts:
    """A checked count matrix, with all its features, and the slot that it came from."""

    matrix: Matrix
    var: pd.DataFrame
    slot: str


def find_counts(adata: AnnData, slot: str | None = None, *, check: bool = True) -> Counts:
    """Take the counts from ``slot`` (X, raw or a layer), or from the one slot that holds counts.

    Without ``check``, values that look transformed are accepted.
    """
    slots = _slots(adata)
    if not slots or 0 in adata.shape:
        cure = " A streamed run's cells.h5ad has none: use that run's input." * (not slots)
        raise InputError(
            f"The data holds no counts: {adata.n_obs} cells, {adata.n_vars} genes.{cure}"
        )
    if is_transposed(adata.obs_names, adata.var_names):
        raise InputError(
            f"The data is transposed: its cells are named {listing(adata.obs_names, 3)}, and its "
            f"genes {listing(adata.var_names, 3)}. Turn it, with adata.T."
        )
    if slot is not None:
        slot = "raw" if slot == ".raw" else slot
        if slot not in slots:
            raise InputError(f"There is no layer {slot!r}. The data holds {listing(slots)}.")
        slots = {slot: slots[slot]}

    found, findings = [], []
    for name, (values, var) in slots.items():
        matrix = as_matrix(values)
        genes = gene_columns(matrix, var)
        problem = invalid_values(genes, adata.obs_names, var.index[is_gene(var)])
        if check and problem is None:
            problem = signs_of_transformation(genes)
        findings.append(f"{name!r} {problem or 'holds counts'}")
        if problem is None:
            found.append(Counts(matrix, var, name))
    if not found:
        raise InputError(
            f"No raw counts found: {'; '.join(findings)}. Supply counts that were not transformed."
        )
    # These are parts of the counts, and no rivals of them.
    found = [counts for counts in found if counts.slot not in _PARTS] or found
    if not all(_agree(found[0], other) for other in found[1:]):
        raise InputError(
            f"Several matrices hold counts, and they differ: {'; '.join(findings)}. "
            f"Name the one to use, such as counts_layer={found[0].slot} (layer= in Python)."
        )
    return found[0]


def is_gene(var: pd.DataFrame) -> np.ndarray:
    """Which features are gene expression, and not antibodies, guides or peaks."""
    for name, column in var.filter(regex=r"^feature_types?(-\w+)?$").items():
        types = column.astype(str).str.strip().str.lower().str.replace("_", " ")
        expression = types.isin(_EXPRESSION_TYPES).to_numpy()
        if expression.any():
            # Merging samples leaves the type missing for genes that only some of them have.
            return expression | column.isna().to_numpy()
        # Other columns of this name hold biotypes, such as protein_coding.
        if types.str.contains("capture|peaks|^adt$|^atac$").all():
            raise InputError(
                f"The data has no gene expression features: var[{name!r}] holds only "
                f"{listing(column.unique())}."
            )
    return np.ones(len(var), dtype=bool)


def gene_columns(matrix: Matrix, var: pd.DataFrame) -> Matrix:
    genes = is_gene(var)
    return matrix if genes.all() else columns_of(matrix, genes)


def _slots(adata: AnnData) -> dict[str, tuple[Any, pd.DataFrame]]:
    slots = {} if adata.X is None else {"X": (adata.X, adata.var)}
    slots |= {name: (layer, adata.var) for name, layer in adata.layers.items() if name is not None}
    if adata.raw is not None:
        slots.setdefault("raw", (adata.raw.X, adata.raw.var))
    return slots


def as_matrix(values: Any) -> Matrix:
    values = stream_if_backed(values)
    return values if isinstance(values, StreamedCounts) else as_csr(values)


def as_csr(values: Any) -> sparse.csr_matrix:
    """Sorted CSR with no stored zeros, sharing memory with ``values`` if it already is that."""
    if hasattr(values, "to_memory"):
        values = values.to_memory()
    if values.dtype.kind not in "iuf" or values.dtype == np.float16 or not values.dtype.isnative:
        try:
            values = values.astype(np.float32)
        except TypeError, ValueError:
            raise InputError(f"A matrix holds {values.dtype} values, not counts.") from None
    matrix = sparse.csr_matrix(values)
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = _with_room(matrix)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _with_room(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """A copy, in a type that can hold the sum of entries that are listed twice."""
    overflows = matrix.dtype.kind != "f" and not matrix.has_canonical_format
    return matrix.astype(np.int64 if overflows else matrix.dtype)


def _agree(first: Counts, second: Counts) -> bool:
    """Whether ``second`` holds the same counts for all of ``first``'s features."""
    names, other_names, other = first.var.index, second.var.index, second.matrix
    if not names.equals(other_names):
        if not (other_names.is_unique and names.isin(other_names).all()):
            return False
        other = other[:, other_names.get_indexer(names)]
    parts = (slice(n, n + _COMPARED_ROWS) for n in range(0, other.shape[0], _COMPARED_ROWS))
    return not any((first.matrix[rows] != other[rows]).nnz for rows in parts)
