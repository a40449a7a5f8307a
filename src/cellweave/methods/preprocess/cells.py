"""The cells to model: their counts, quality figures, filters and the reference/query split."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import column_keys, read_batches
from cellweave.data.count_checks import cell_totals, empty_droplet_limit, is_fractional
from cellweave.data.counts import find_counts, gene_columns, is_gene
from cellweave.data.gene_identity import is_mitochondrial
from cellweave.data.record import CellRecord, assemble, batches_of, notes_of, subset, with_results
from cellweave.methods.preprocess.params import PreprocessParams

logger = logging.getLogger(__name__)

MIN_CELLS = 10


def collect_cells(
    adata: AnnData,
    counts_layer: str | None,
    batch_key: str | None,
    label_key: str | None,
    params: PreprocessParams,
) -> AnnData:
    """A new AnnData with the counts in X, quality figures in ``obs`` and a record in ``uns``."""
    counts = find_counts(adata, counts_layer, check=params.check_counts)
    keys = column_keys(adata.obs, batch_key, label_key)
    batches = read_batches(adata.obs, keys.get("batch_key"))

    genes = counts.var[is_gene(counts.var)]
    matrix = gene_columns(counts.matrix, counts.var)
    totals = cell_totals(matrix)
    mito = is_mitochondrial(genes)
    quality = {
        "qc_counts": totals,
        "qc_genes": matrix.getnnz(axis=1),
        "qc_mito_fraction": matrix @ mito.astype(np.float32) / np.where(totals > 0, totals, 1),
    }

    notes = [
        f"Counts come from {counts.slot!r}: {adata.n_obs:,} cells and {len(genes):,} genes, in "
        f"{len(np.unique(batches))} batch(es)."
    ]
    if adata.raw is not None and adata.raw.n_vars > len(counts.var):
        notes.append("'raw' has more genes. If it holds counts, counts_layer=raw uses them all.")
    if params.check_counts and is_fractional(matrix):
        notes.append(
            "The values are fractional, and are taken for corrected counts. If they are FPKM or "
            "otherwise normalised, the results are not valid."
        )
    if repeated := genes.index[genes.index.duplicated()].unique().tolist():
        notes.append(f"Columns that share a gene name are summed: {listing(repeated)}.")
    if not adata.obs_names.is_unique:
        notes.append("Some cell names are repeated. Results keep the input's order.")
    for note in notes:
        logger.info("%s", note)
    if params.max_mito_fraction < 1 and not mito.any():
        notes.append(
            f"No mitochondrial gene was found among {listing(genes.index, 3)}, so "
            "max_mito_fraction could not filter. Add the genes' symbols as a column of var."
        )
        logger.warning("%s", notes[-1])
    record: CellRecord = {
        "counts_slot": counts.slot,
        "notes": [*notes_of(adata), *notes],
        "batches_known": batch_key is not None or "batch_key" in keys,
        **keys,
    }
    cells = assemble(counts.matrix, adata.obs, counts.var, dict(adata.obsm), record)
    return with_results(cells, quality, {})


def filter_cells(cells: AnnData, params: PreprocessParams) -> tuple[AnnData, pd.DataFrame]:
    """The cells that pass the filters, and a table of the others with the reason for each."""
    return filter_down_to(cells, params, MIN_CELLS)


def filter_down_to(
    cells: AnnData, params: PreprocessParams, least: int
) -> tuple[AnnData, pd.DataFrame]:
    obs = cells.obs
    if params.min_counts is None:
        _refuse_empty_droplets(obs["qc_counts"].to_numpy())
    failures = {
        "no counts": obs["qc_counts"] == 0,
        "fewer counts than min_counts": obs["qc_counts"] < (params.min_counts or 0),
        "fewer genes than min_genes": obs["qc_genes"] < params.min_genes,
        "above max_mito_fraction": obs["qc_mito_fraction"] > params.max_mito_fraction,
    }
    reasons = np.select(list(failures.values()), list(failures), default="")
    kept = reasons == ""
    if kept.sum() < least:
        raise InputError(
            f"Only {kept.sum()} of {len(kept):,} cells pass the filters (reasons: "
            f"{listing(np.unique(reasons[~kept]))}), and at least {least} are needed."
        )
    dropped = pd.DataFrame({"cell": obs.index, "batch": batches_of(cells), "reason": reasons})
    logger.info("Kept %s cells and dropped %s.", f"{kept.sum():,}", f"{(~kept).sum():,}")
    return subset(cells, kept), dropped[~kept]


def split_cells(cells: AnnData, query_fraction: float, seed: int) -> tuple[AnnData, AnnData]:
    """Reference and query cells. The query takes the same share of each batch."""
    shuffled = pd.Series(np.random.default_rng(seed).random(cells.n_obs))
    by_batch = shuffled.groupby(batches_of(cells))
    sizes = by_batch.transform("size")
    in_query = (
        by_batch.rank() <= np.minimum(np.rint(query_fraction * sizes), sizes - 1)
    ).to_numpy()
    if (~in_query).sum() < MIN_CELLS:
        raise InputError(f"preprocess.query_fraction leaves fewer than {MIN_CELLS} cells.")
    return subset(cells, ~in_query), subset(cells, in_query)


def _refuse_empty_droplets(totals: np.ndarray) -> None:
    if (threshold := empty_droplet_limit(totals)) is not None:
        raise InputError(
            f"The matrix is still full of empty droplets: {np.mean(totals <= threshold):.0%} of "
            f"its {len(totals):,} barcodes have at most {threshold:.0f} counts. Use the filtered "
            "matrix, or set preprocess.min_counts to choose the cells by depth (0 keeps all)."
        )
