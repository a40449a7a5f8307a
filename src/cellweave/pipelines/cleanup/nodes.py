"""The nodes of ``cleanup``. They import scikit-learn and the graph libraries only once they run."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import cellweave
from cellweave.core.errors import InputError
from cellweave.data.columns import (
    DEFAULT_BATCH_KEY,
    DEFAULT_LABEL_KEY,
    batch_column,
    find_column,
    read_batches,
    read_labels,
)
from cellweave.data.counts import gene_columns
from cellweave.data.record import Arrays, assemble, record_of, recorded_column, with_results
from cellweave.data.stamp import stamped
from cellweave.io.tables.cell_table import join_cell_table
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.report.page import render_page
from cellweave.shell.datasets.earlier import Reference

_COLUMNS = "clusters coarse_clusters fine_clusters confidence kept reason doublet_score".split()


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


def check_samples_and_markers(
    cells: AnnData,
    sample_key: str | None,
    type_markers: pd.DataFrame | None,
    reference: Reference | None,
    device: str,
) -> tuple[Arrays, Any]:
    """The samples, if they are not the batches; and the clues to the clusters' names."""
    from cellweave.methods.cleanup.naming import Clues, signatures_in

    samples = {}
    if sample_key is not None:
        key = batch_column(
            cells.obs, recorded_column(cells, "sample_key", sample_key), "sample_key"
        )
        samples["samples"] = read_batches(cells.obs, key)
    if not _has_gene_counts(cells):
        if type_markers is not None or reference is not None:
            raise InputError("These cells have no gene counts, so their clusters cannot be named.")
        return samples, Clues(None, [])
    if reference is None:
        return samples, Clues(None, signatures_in(cells.var, type_markers))
    model = cellweave.SimCLR.from_checkpoint(reference.checkpoint, device=device)
    labels = model.predict(model.setup_preprocessed(cells))["label"].to_numpy(str)
    signatures = [] if type_markers is None else signatures_in(cells.var, type_markers)
    return samples, Clues(labels, signatures)


def clean_cells(
    arrays: Arrays, cells: AnnData, samples: Arrays, params: CleanupParams, seed: int
) -> tuple[Arrays, AnnData]:
    """The arrays of ``confidence.npz``, and the cells with their maps and graph."""
    from cellweave.graph.clusters import scanpy_graph
    from cellweave.methods.cleanup.cleaning import clean
    from cellweave.methods.cleanup.screening import screen

    counts = screening = None
    arrays = arrays | samples
    if _has_gene_counts(cells):
        counts, captures = (
            gene_columns(cells.X, cells.var),
            arrays.get("samples", arrays["batches"]),
        )
        screening = screen(cells, arrays["embedding"], captures, params, seed)
        arrays = arrays | {"doublet_score": screening.doublet_score}
    cleaned = clean(
        arrays["embedding"],
        params,
        seed,
        labels=_labels_as_clusters(arrays, cells, params),
        counts=counts,
        batches=arrays["batches"],
        screening=screening,
    )
    mapped = with_results(cells, {}, {"X_tsne": cleaned.tsne, "X_umap": cleaned.umap})
    mapped.obsp, mapped.uns["neighbors"] = scanpy_graph(cleaned.neighbours)
    found = {name: v for name, v in cleaned._asdict().items() if isinstance(v, np.ndarray)}
    return arrays | found, mapped


def cluster_again(
    cleaned: Arrays, cells: AnnData, clues: Any, params: CleanupParams, seed: int, device: str
) -> tuple[Arrays, Arrays]:
    """Every cell's arrays and the kept cells', after any ``subcluster``."""
    if params.subcluster is not None:
        from cellweave.pipelines.cleanup.subclusters import subclustered

        if not _has_gene_counts(cells):
            raise InputError("These cells have no gene counts, which cleanup.subcluster needs.")
        named = name_clusters(cleaned, cells, clues, seed)[-1].obs["cluster_name"].to_numpy(str)
        cleaned = subclustered(cleaned, cells, named, params, seed, device)
    return cleaned, {name: values[cleaned["kept"]] for name, values in cleaned.items()}


def name_clusters(
    cleaned: Arrays, cells: AnnData, clues: Any, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame, AnnData]:
    """Markers, the dot plot's figures, names with their evidence and without, and the cells."""
    from cellweave.methods.cleanup.markers import dots_of, find_markers
    from cellweave.methods.cleanup.naming import suggest_names

    clusters, kept = cleaned["clusters"], cleaned["kept"]
    markers, profiles = find_markers(cells, clusters, kept & _has_gene_counts(cells), seed)
    suggested = suggest_names(clusters, kept, profiles, clues)
    names = suggested.set_index("cluster")["name"]
    columns = {name: cleaned[name] for name in _COLUMNS if name in cleaned}
    named = with_results(cells, columns | {"cluster_name": names[clusters].to_numpy(str)}, {})
    named.obsp, named.uns["neighbors"] = dict(cells.obsp), cells.uns["neighbors"]
    return markers, dots_of(markers, profiles), suggested, stamped(names.to_dict(), clusters), named


def report_cleanup(
    cleaned: Arrays,
    markers: pd.DataFrame,
    dots: pd.DataFrame,
    names: pd.DataFrame,
    source: str | None,
    params: CleanupParams,
    seed: int,
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.cleanup import report, verdict

    summary = verdict.summarise(cleaned, by_labels=bool(params.labels))
    judged = verdict.judge(cleaned, summary)
    sections = report.sections(cleaned, markers, dots, names, seed, plots=not params.no_plots)
    page = render_page(f"cleanup of {params.source}", source, judged, sections)
    return {**judged.metrics(), **summary}, page


def _labels_as_clusters(arrays: Arrays, cells: AnnData, params: CleanupParams) -> np.ndarray | None:
    if isinstance(params.labels, bool):
        return arrays["labels"] if params.labels else None
    if params.labels in ("labels", "batches") and params.labels not in cells.obs:
        return arrays[params.labels]
    return read_labels(cells.obs, params.labels, "cleanup.labels")


def _has_gene_counts(cells: AnnData) -> bool:
    """Only preprocessing leaves checked counts of genes in X; splicing has junctions instead."""
    return "counts_slot" in record_of(cells)
