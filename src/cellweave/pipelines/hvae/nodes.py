"""The nodes of ``hvae``. They import torch and scikit-learn only once they run."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import cellweave
from cellweave.data.columns import DEFAULT_BATCH_KEY, batch_column, read_batches
from cellweave.data.gene_identity import aliases
from cellweave.data.genes import counts_of
from cellweave.data.record import (
    assemble,
    embedding_arrays,
    notes_of,
    record_of,
    selected_genes,
    with_results,
)
from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.hvae.params import HVAEParams

EMBEDDING = "X_hvae"


def note_conditions(cells: AnnData, condition_key: str | None) -> AnnData:
    if (key := batch_column(cells.obs, condition_key, "condition_key")) is None:
        return cells
    record = record_of(cells) | {"condition_key": key}
    return assemble(cells.X, cells.obs, cells.var, dict(cells.obsm), record)


def train_model(
    cells: AnnData, params: HVAEParams, seed: int, device: str
) -> tuple[Checkpoint, pd.DataFrame]:
    if not record_of(cells)["batches_known"]:
        read_batches(cells.obs, DEFAULT_BATCH_KEY)  # stops, and lists the columns
    model = cellweave.HVAE(_model_input(cells), seed=seed, **params.model_dump())
    model.train(device=device)
    checkpoint = model.to_checkpoint()
    # New cells are scored by a column of the same name.
    checkpoint.metadata["label_key"] = record_of(cells).get("label_key")
    return checkpoint, model.history


def embed_cells(
    cells: AnnData, checkpoint: Checkpoint, device: str
) -> tuple[dict[str, np.ndarray], AnnData]:
    model = cellweave.HVAE.from_checkpoint(checkpoint, device=device)
    embedding = model.get_latent_representation(_model_input(cells))
    return embedding_arrays(cells, embedding), with_results(cells, {}, {EMBEDDING: embedding})


def report_integration(
    cells: AnnData, checkpoint: Checkpoint, source: str | None, seed: int
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.hvae.comparison import compare_with_pca, overall
    from cellweave.methods.hvae.report import render

    comparison = compare_with_pca(
        cells, cells.obsm[EMBEDDING], seed, checkpoint.metadata.get("design")
    )
    training = checkpoint.metadata["training"]
    metrics = {
        **comparison.verdict.metrics(),
        "overall": overall(comparison.after),
        "scores": comparison.after,
        "pca_scores": comparison.before,
        "training": training,
    }
    history = pd.DataFrame(checkpoint.metadata["history"])
    summary = (
        f"{training['steps']:,} steps took {training['seconds']:.1f} s on {training['device']}. "
        f"The weights are those of step {training['best_step']:,}."
    )
    return metrics, render(comparison, history, [summary, *notes_of(cells)], source, seed)


def _model_input(cells: AnnData) -> AnnData:
    genes = selected_genes(cells)
    counts = counts_of(cells.X, cells.var, genes)
    var = pd.DataFrame(aliases(cells.var, pd.Index(genes)), genes)
    adata = assemble(counts, cells.obs, var, {}, {})
    markers = selected_genes(cells, "is_marker")
    # The counts were checked with all their genes, which is the surer test.
    batch_key, condition_key = (
        record_of(cells).get("batch_key"),
        record_of(cells).get("condition_key"),
    )
    cellweave.HVAE.setup_anndata(
        adata, batch_key, markers=markers, condition_key=condition_key, check_counts=False
    )
    return adata
