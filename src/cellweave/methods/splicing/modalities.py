"""Gene counts and junction reads of the same cells, in one AnnData."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.count_checks import cell_totals
from cellweave.data.counts import as_matrix, find_counts
from cellweave.data.dispersions import most_dispersed
from cellweave.data.genes import (
    cells_per_gene,
    counts_of,
    gene_names,
    log_normalised,
)
from cellweave.data.large.streamed import Matrix, StreamedCounts
from cellweave.data.record import assemble, record_of
from cellweave.training.minibatches import chunks

# In ``obsm``, the counts; and in ``uns``, their genes' table.
GENES = "gene_counts"
MODALITIES = "modalities"
FEWEST_PAIRED = 10
_CHUNK_CELLS = 5000
_SAMPLED_CELLS = 10_000


def pair(
    junctions: AnnData, expression: AnnData, layer: str | None, *, check: bool = True
) -> AnnData:
    """The junctions' cells, then those that only ``expression`` has."""
    for cells, kind in [(junctions, "junction"), (expression, "expression")]:
        if not cells.obs_names.is_unique:
            repeated = listing(cells.obs_names[cells.obs_names.duplicated()].unique(), 3)
            raise InputError(f"Cells are matched by name, and the {kind} data repeats {repeated}.")
    counts = find_counts(expression, layer, check=check)
    names = junctions.obs_names.append(
        expression.obs_names.difference(junctions.obs_names, sort=False)
    )
    # The junctions' columns win, where both have one.
    obs = junctions.obs.reindex(names)
    for key, column in expression.obs.reindex(names).items():
        if key not in obs:
            obs[key] = column
        elif obs[key].isna().any():
            obs[key] = obs[key].astype(object).fillna(column.astype(object)).infer_objects()
    own, theirs = junctions.obs_names.get_indexer(names), expression.obs_names.get_indexer(names)
    is_same = len(names) == junctions.n_obs
    x = junctions.X if is_same or junctions.X is None else _placed(as_matrix(junctions.X), own)
    cells = assemble(
        x, obs, junctions.var, dict(junctions.obsm) if is_same else {}, record_of(junctions)
    )
    for name, values in junctions.layers.items():
        if name is not None:
            cells.layers[name] = values if is_same else _placed(as_matrix(values), own)
    genes = gene_names(counts.var)
    cells.obsm[GENES] = _placed(counts_of(counts.matrix, counts.var, genes), theirs)
    cells.uns[GENES] = counts.var[~counts.var.index.duplicated()].loc[genes]
    return cells


def with_genes(adata: AnnData, source: AnnData, rows: np.ndarray | None = None) -> AnnData:
    """``adata``, given the gene counts of ``source`` or of its ``rows``, if it has any."""
    if GENES in source.obsm:
        adata.obsm[GENES] = source.obsm[GENES] if rows is None else source.obsm[GENES][rows]
        adata.uns[GENES] = source.uns[GENES]
    return adata


def variable_genes(counts: Matrix, n: int, seed: int) -> np.ndarray:
    """The columns of the detected genes with the highest dispersion for their mean."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(counts.getnnz(axis=1)))
    sample = counts[np.sort(rows[:_SAMPLED_CELLS])]
    detected = np.flatnonzero(cells_per_gene(sample))
    if len(detected) <= n:
        return detected
    logs = log_normalised(sample, cell_totals(sample))[:, detected]
    return detected[most_dispersed(logs, n)]


def _placed(matrix: Matrix, rows: np.ndarray) -> Matrix:
    """``matrix[rows]``, with zeros for each row of -1."""

    def blocks() -> Iterator[sparse.csr_matrix]:
        for part in chunks(rows, _CHUNK_CELLS):
            block, lengths = matrix[part[part >= 0]], np.zeros(len(part) + 1, np.int64)
            lengths[1:][part >= 0] = np.diff(block.indptr)
            yield sparse.csr_matrix(
                (block.data, block.indices, lengths.cumsum()), (len(part), matrix.shape[1])
            )

    if isinstance(matrix, StreamedCounts):
        return StreamedCounts.of(blocks())
    return sparse.vstack(list(blocks()), "csr")
