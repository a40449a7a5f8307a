"""The nodes of ``splice_vae_predict``. They import torch and scikit-learn only once they run."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import query_keys
from cellweave.data.gene_matching import MIN_OVERLAP
from cellweave.data.genes import column_mover
from cellweave.data.junctions.layers import EVENT
from cellweave.data.large.streamed import blockwise
from cellweave.data.record import RECORD, Arrays, assemble, batches_of, notes_of, record_of
from cellweave.methods.splicing.modalities import with_genes
from cellweave.methods.splicing.params import SpliceQueryParams
from cellweave.pipelines.splice_vae import joint
from cellweave.pipelines.splice_vae import nodes as training
from cellweave.shell.datasets.earlier import Reference
from cellweave.shell.datasets.psi import PSI

logger = logging.getLogger(__name__)


def match_events(
    adata: AnnData,
    expression: AnnData | None,
    table: pd.DataFrame | None,
    reference: Reference,
    batch_key: str | None,
    label_key: str | None,
    sample_key: str | None,
) -> AnnData:
    """The cells with the model's events. An aligner leaves out only junctions without reads."""
    if not (is_joint := reference.checkpoint.model == "SPLICEVI"):
        reference.checkpoint.require_model("EDDISPLICE")
    trained = reference.checkpoint.metadata
    var = training.junctions_of(reference.checkpoint)
    found, n_events = var.index.isin(adata.var_names), var[EVENT].nunique()
    note = f"The data holds {found.sum():,} of the model's {len(found):,} junctions."
    if EVENT in adata.var:
        var = var[~var[EVENT].isin(var[EVENT][~found])]
    if not found.any() or var[EVENT].nunique() < MIN_OVERLAP * n_events:
        raise InputError(
            f"{note} Those have names such as {listing(trained['genes'], 2)}, and its own are "
            f"{listing(adata.var_names, 2)}. Use the same genome, and the same way of naming them."
        )
    mover = column_mover(var.index.get_indexer(adata.var_names), len(var), adata.X.dtype)
    counts = blockwise(adata.X, lambda block: (block @ mover).sorted_indices())
    record = record_of(adata) | {"notes": [*notes_of(adata), note]}
    cells = assemble(counts, adata.obs, var, dict(adata.obsm), record)
    if is_joint:
        cells = joint.add_gene_counts(cells, expression, table)
    elif expression is not None:
        record["notes"].append(unused := "The model has no genes, so the gene counts are not used.")
        logger.warning("%s", unused)
    batch_key, label_key = query_keys(cells.obs, trained, batch_key, label_key)
    cells = training.described(cells, batch_key, label_key, sample_key)
    if trained["batches"] and len(new := np.setdiff1d(batches_of(cells), trained["batches"])):
        record_of(cells)["notes"].append(f"The model has no offset for the batches {listing(new)}.")
    return cells


def embed_cells(
    cells: AnnData, reference: Reference, params: SpliceQueryParams, device: str
) -> tuple[Arrays, AnnData, PSI]:
    return training.embed_cells(cells, reference.checkpoint, params, device)


def impute_expression(cells: AnnData, reference: Reference, device: str) -> AnnData:
    return joint.impute_expression(cells, reference.checkpoint, device)


def report_splicing(
    cells: AnnData,
    differential: pd.DataFrame,
    reference: Reference,
    source: str | None,
    seed: int,
    device: str,
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.splicing import evaluation

    model = training.model_of(reference.checkpoint, device)
    covariates = reference.checkpoint.metadata["covariates"]["categories"]
    rows = evaluation.sample_of(cells, seed, covariates)
    visible, left_out = evaluation.hide_events(evaluation.by_event(cells, rows), seed)
    with_genes(visible, cells, rows).uns[RECORD] = cells.uns[RECORD]
    hidden = evaluation.hidden_errors(model, model.setup_preprocessed(visible), left_out) or {}
    note = "A random fifth of each cell's events was hidden from the reference's model."
    return training.judge_and_report(
        "splice_vae_predict", cells, hidden, note, differential, [], source, seed
    )
