"""The preprocessing nodes that are not simply one of the method's functions."""

from typing import Any

import pandas as pd
from anndata import AnnData

from cellweave.data.columns import query_keys
from cellweave.data.record import record_of
from cellweave.io.tables.cell_table import join_cell_table
from cellweave.methods.preprocess import report
from cellweave.methods.preprocess.cells import MIN_CELLS, collect_cells, filter_down_to
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.shell.datasets.earlier import Reference


def add_cell_table(adata: AnnData, table: pd.DataFrame | None) -> AnnData:
    return adata if table is None else join_cell_table(adata, table)


def read_cells(
    adata: AnnData,
    reference: Reference | None,
    counts_layer: str | None,
    batch_key: str | None,
    label_key: str | None,
    params: PreprocessParams,
) -> tuple[AnnData, pd.DataFrame]:
    """Checked and filtered cells. A trained model takes any number, and suggests their columns."""
    if reference is not None:
        trained = reference.checkpoint.metadata
        batch_key, label_key = query_keys(adata.obs, trained, batch_key, label_key)
    cells = collect_cells(adata, counts_layer, batch_key, label_key, params)
    cells, dropped = filter_down_to(cells, params, 1 if reference else MIN_CELLS)
    note_dropped(cells, dropped)
    return cells, dropped


def note_dropped(cells: AnnData, dropped: pd.DataFrame) -> None:
    if len(dropped):
        note = f"Cells that were dropped, as dropped_cells.csv explains: {len(dropped):,}."
        record_of(cells)["notes"].append(note)


def report_quality(
    cells: AnnData,
    query: AnnData,
    dropped_cells: pd.DataFrame,
    dropped_genes: pd.DataFrame,
    source: str | None,
) -> tuple[dict[str, Any], str]:
    summary = report.summarise(cells, query, dropped_cells)
    verdict = report.judge(cells, dropped_cells, summary)
    page = report.render(cells, dropped_cells, dropped_genes, verdict, source)
    return verdict.metrics() | summary, page
