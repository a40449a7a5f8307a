"""The nodes of ``splice_vae`` that have work only where there are gene counts."""

from contextlib import suppress

import numpy as np
import pandas as pd
from anndata import AnnData

import cellweave
from cellweave.core.errors import InputError
from cellweave.data.large.streamed import columns_of
from cellweave.data.record import RECORD, batches_of, labels_of, notes_of, record_of
from cellweave.io.checkpoint import Checkpoint
from cellweave.io.tables.cell_table import join_cell_table
from cellweave.methods.splicing.modalities import GENES, MODALITIES, pair, variable_genes

_TYPED_GENES = 2000


def add_gene_counts(
    cells: AnnData, expression: AnnData | None, table: pd.DataFrame | None
) -> AnnData:
    """Before ``described``, which counts the cells that this adds."""
    if expression is None:
        return cells
    if table is not None and len(expression.obs_names.difference(cells.obs_names)):
        # It need not name the cells that only this file has.
        with suppress(InputError):
            expression = join_cell_table(expression, table)
    paired = pair(cells, expression, None)
    has = paired.X.getnnz(axis=1) > 0, paired.obsm[GENES].getnnz(axis=1) > 0
    kinds = np.select([has[0] & has[1], *has], ["both", "splicing", "expression"], "neither")
    paired.obs[MODALITIES] = pd.Categorical(kinds)
    sizes = ", ".join(f"{name} {n:,}" for name, n in pd.Series(kinds).value_counts().items())
    note = f"Gene counts are modelled too. Cells by their modalities: {sizes}."
    paired.uns[RECORD] = record_of(cells) | {"notes": [*notes_of(cells), note]}
    return paired


def impute_expression(cells: AnnData, checkpoint: Checkpoint, device: str) -> AnnData:
    """Counts per 10,000, for the cells that have junction reads alone."""
    if checkpoint.model != "SPLICEVI":
        return AnnData()
    kinds = cells.obs[MODALITIES] if GENES in cells.obsm else np.full(cells.n_obs, "splicing")
    if not len(rows := np.flatnonzero(kinds == "splicing")):
        return AnnData()
    model = cellweave.SPLICEVI.from_checkpoint(checkpoint, device=device)
    table = model.get_normalized_expression(model.setup_preprocessed(cells), rows)
    return AnnData(table.to_numpy(), cells.obs.iloc[rows], table.T[[]])


def vary_within_types(cells: AnnData, seed: int) -> pd.DataFrame:
    from cellweave.graph.maps import sample_rows
    from cellweave.methods.splicing import evaluation
    from cellweave.methods.splicing.within_types import events_within_types

    if GENES not in cells.obsm:
        return pd.DataFrame()
    paired = np.flatnonzero(cells.obs[MODALITIES] == "both")
    rows = paired[sample_rows(len(paired), seed, len(evaluation.sample_of(cells, seed)))]
    genes = cells.obsm[GENES][rows]
    return events_within_types(
        evaluation.most_variable_events(evaluation.by_event(cells, rows)),
        columns_of(genes, variable_genes(genes, _TYPED_GENES, seed)),
        labels_of(cells)[rows],
        batches_of(cells)[rows],
        cells.obs["qc_reads"].to_numpy()[rows],
        seed,
    )
