"""Choosing the genes to model: those that vary within batches, and the markers."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.columns import rows_by_group
from cellweave.data.count_checks import cell_totals
from cellweave.data.counts import is_gene
from cellweave.data.dispersions import cell_ranger_dispersions, seurat_dispersions
from cellweave.data.genes import cells_per_gene, counts_of, gene_names, log_normalised
from cellweave.data.large.streamed import columns_of
from cellweave.data.markers import MarkerMatch, MarkerPanel, match_markers
from cellweave.data.record import CellRecord, assemble, batches_of, notes_of, record_of
from cellweave.methods.preprocess.params import PreprocessParams

logger = logging.getLogger(__name__)

_MIN_BATCH_CELLS = 10
_MAX_BATCH_CELLS = 20_000


def select_genes(
    cells: AnnData, panel: MarkerPanel | None, params: PreprocessParams
) -> tuple[AnnData, pd.DataFrame]:
    """Flag the chosen genes in ``var["highly_variable"]``, and list the others with a reason."""
    names = gene_names(cells.var)
    counts = counts_of(cells.X, cells.var, names)
    genes = pd.DataFrame({"qc_cells": cells_per_gene(counts)}, index=names)
    usable = genes["qc_cells"].to_numpy() >= params.min_cells
    if usable.sum() < 2:
        raise InputError(
            f"Only {usable.sum()} gene(s) are detected in at least {params.min_cells} cell(s). "
            "Check the matrix, or lower preprocess.min_cells."
        )
    detected = cells.var.index.isin(names[genes["qc_cells"] > 0]) & is_gene(cells.var)
    markers = MarkerMatch([], "", complete=True)
    if panel is not None:
        markers = match_markers(panel, cells.var[detected], ignore_case=params.ignore_marker_case)
        logger.info("%s", markers.note)

    n_top = params.n_top_genes or len(names)
    scores, notes = _variability_by_batch(counts, batches_of(cells))
    # Genes that lead in many batches come first, as in scanpy's batch-aware selection.
    leads = (scores.rank(ascending=False) <= n_top).sum(axis=1).to_numpy()
    variability = scores.fillna(0).mean(axis=1).to_numpy()
    order = np.lexsort((-variability, -leads))
    genes["variability"] = np.where(usable, variability, np.nan)
    genes["is_marker"] = names.isin(markers.genes)
    genes["highly_variable"] = names.isin(names[order[usable[order]][:n_top]]) | genes["is_marker"]
    logger.info("Chose %s of %s genes.", f"{genes['highly_variable'].sum():,}", f"{len(names):,}")

    var = cells.var.assign(
        qc_cells=genes["qc_cells"].reindex(cells.var_names, fill_value=0).to_numpy(),
        variability=genes["variability"].reindex(cells.var_names).to_numpy(),
        **{
            flag: cells.var_names.isin(names[genes[flag]]) & is_gene(cells.var)
            for flag in ("highly_variable", "is_marker")
        },
    )
    record: CellRecord = {**record_of(cells), "notes": [*notes_of(cells), markers.note, *notes]}
    return assemble(cells.X, cells.obs, var, dict(cells.obsm), record), _left_out(var, params)


def _left_out(var: pd.DataFrame, params: PreprocessParams) -> pd.DataFrame:
    failures = {
        "not gene expression": ~is_gene(var),
        "no counts": var["qc_cells"] == 0,
        "fewer cells than min_cells": var["qc_cells"] < params.min_cells,
    }
    reasons = np.select(list(failures.values()), list(failures), default="not variable enough")
    return pd.DataFrame({"gene": var.index, "reason": reasons})[~var["highly_variable"].to_numpy()]


def _variability_by_batch(
    counts: sparse.csr_matrix, batches: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    """Normalised dispersions, genes by batches, and notes on any batch that needed a fallback."""
    groups = rows_by_group(batches)
    groups = [rows for rows in groups if len(rows) >= _MIN_BATCH_CELLS] or [np.arange(len(batches))]
    scores = np.full((counts.shape[1], len(groups)), np.nan)
    fallbacks = 0
    for column, rows in enumerate(groups):
        batch = counts[rows[:: -(-len(rows) // _MAX_BATCH_CELLS)]]
        detected = cells_per_gene(batch) > 0
        batch = columns_of(log_normalised(batch, cell_totals(batch)), detected)
        try:
            scores[detected, column] = cell_ranger_dispersions(batch)
        except ValueError:  # its quantile bins coincide when many genes have the same mean
            scores[detected, column] = seurat_dispersions(batch)
            fallbacks += 1
    note = (
        f"{fallbacks} batch(es) were too sparse for Cell Ranger's gene ranking and used Seurat's."
    )
    return pd.DataFrame(scores).replace([np.inf, -np.inf], np.nan), [note] if fallbacks else []
