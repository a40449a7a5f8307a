"""The nodes of ``cleanup``. They import scikit-learn and the graph libraries only once they run."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.columns import (
    DEFAULT_BATCH_KEY,
    DEFAULT_LABEL_KEY,
    find_column,
    read_batches,
    read_labels,
)
from cellweave.data.counts import gene_columns
from cellweave.data.record import Arrays, assemble, record_of, recorded_column, with_results
from cellweave.io.tables.cell_table import join_cell_table
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.report.page import render_page


def gather_cells(
    arrays: Arrays,
    cells: AnnData | None,
    table: pd.DataFrame | None,
    batch_key: str | None,
    label_key: str | None,
) -> tuple[Arrays, AnnData]:
    """A stored embedding with its cells, and with other batches or labels if the user gives any."""
    names = arrays["obs_names"]
    if cells is None:
        obs = pd.DataFrame({"batch": arrays["batches"], "label": arrays["labels"]}, names)
        empty = sparse.csr_matrix((len(names), 0))
        cells = assemble(
            empty, obs, pd.DataFrame(index=names[:0]), {"X_embedding": arrays["embedding"]}, {}
        )
    if not np.array_equal(cells.obs_names.to_numpy(dtype=str), names):
        raise InputError(
            "embedding.npz and the cells.h5ad beside it hold different cells. Run their pipeline "
            "again."
        )
    if table is not None:
        cells, record = join_cell_table(cells, table), record_of(cells)
        batch_key = batch_key or find_column(table, record.get("batch_key", DEFAULT_BATCH_KEY))
        label_key = label_key or find_column(table, record.get("label_key", DEFAULT_LABEL_KEY))
    chosen = {
        name: read(cells.obs, None if key == "none" else recorded_column(cells, parameter, key))
        for name, read, parameter, key in [
            ("batches", read_batches, "batch_key", batch_key),
            ("labels", read_labels, "label_key", label_key),
        ]
        if key is not None
    }
    return arrays | chosen, cells


def clean_cells(
    arrays: Arrays, cells: AnnData, params: CleanupParams, seed: int
) -> tuple[Arrays, Arrays, AnnData]:
    from cellweave.methods.cleanup.cleaning import clean

    cleaned = clean(
        arrays["embedding"],
        params,
        seed,
        labels=_labels_as_clusters(arrays, cells, params),
        counts=gene_columns(cells.X, cells.var) if _has_gene_counts(cells) else None,
        batches=arrays["batches"],
    )
    everything = arrays | {name: v for name, v in cleaned._asdict().items() if v is not None}
    names = ("clusters", "coarse_clusters", "fine_clusters", "confidence", "kept")
    columns = {name: everything[name] for name in names if name in everything}
    kept = {name: values[cleaned.kept] for name, values in everything.items()}
    return everything, kept, with_results(cells, columns, {"X_tsne": cleaned.tsne})


def find_markers(cleaned: Arrays, cells: AnnData) -> pd.DataFrame:
    from cellweave.methods.cleanup import markers

    kept = cleaned["kept"] & _has_gene_counts(cells)
    return markers.find_markers(cells, cleaned["clusters"], kept)


def report_cleanup(
    cleaned: Arrays, markers: pd.DataFrame, source: str | None, params: CleanupParams, seed: int
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.cleanup import report

    summary = report.summarise(cleaned, by_labels=bool(params.labels))
    verdict = report.judge(cleaned, summary)
    sections = report.sections(cleaned, markers, seed, plots=not params.no_plots)
    page = render_page(f"cleanup of {params.source}", source, verdict, sections)
    return {**verdict.metrics(), **summary}, page


def _labels_as_clusters(arrays: Arrays, cells: AnnData, params: CleanupParams) -> np.ndarray | None:
    if isinstance(params.labels, bool):
        return arrays["labels"] if params.labels else None
    if params.labels in ("labels", "batches") and params.labels not in cells.obs:
        return arrays[params.labels]
    return read_labels(cells.obs, params.labels, "cleanup.labels")


def _has_gene_counts(cells: AnnData) -> bool:
    """Only preprocessing leaves checked counts of genes in X; splicing has junctions instead."""
    return "counts_slot" in record_of(cells)
