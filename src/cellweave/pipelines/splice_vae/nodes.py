"""The nodes of ``splice_vae``. They import torch and scikit-learn only once they run."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import cellweave
from cellweave.core.errors import InputError
from cellweave.data.columns import batch_column, column_keys, read_batches
from cellweave.data.junctions.events import group_into_events
from cellweave.data.junctions.layers import EVENT
from cellweave.data.record import (
    Arrays,
    CellRecord,
    assemble,
    embedding_arrays,
    labels_of,
    record_of,
    with_results,
)
from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.splicing.modalities import FEWEST_PAIRED, GENES, with_genes
from cellweave.methods.splicing.params import SpliceParams
from cellweave.pipelines.splice_vae.joint import add_gene_counts
from cellweave.report.page import Section, render_page, training_section
from cellweave.shell.datasets.psi import PSI
from cellweave.training.minibatches import chunks

logger = logging.getLogger(__name__)

_CHUNK_CELLS = 256


def find_events(
    adata: AnnData,
    expression: AnnData | None,
    table: pd.DataFrame | None,
    batch_key: str | None,
    label_key: str | None,
    sample_key: str | None,
    params: SpliceParams,
) -> tuple[AnnData, pd.DataFrame]:
    if adata.n_obs < 2:
        raise InputError(f"splice_vae needs 2 cells or more, not {adata.n_obs}.")
    grouped, dropped = group_into_events(adata, params)
    return described(
        add_gene_counts(grouped, expression, table), batch_key, label_key, sample_key
    ), dropped


def described(
    adata: AnnData, batch_key: str | None, label_key: str | None, sample_key: str | None
) -> AnnData:
    """The cells with their coverage, and a record of their columns."""
    record: CellRecord = {**record_of(adata), **column_keys(adata.obs, batch_key, label_key)}
    if samples := batch_column(adata.obs, sample_key or record.get("batch_key"), "sample_key"):
        record["sample_key"] = samples
    events = pd.factorize(adata.var[EVENT])[0]
    members = sparse.csr_matrix((np.ones(len(events), np.int64), (np.arange(len(events)), events)))
    totals = (adata.X[rows] @ members for rows in chunks(np.arange(adata.n_obs), _CHUNK_CELLS))
    reads, seen = np.hstack([[t.sum(1, np.int64).A1, np.diff(t.indptr)] for t in totals])
    logger.info(
        "%s cells observe %.1f%% of %s events; %s observe none.",
        f"{adata.n_obs:,}",
        100 * seen.mean() / members.shape[1],
        f"{members.shape[1]:,}",
        (seen == 0).sum(),
    )
    cells = assemble(adata.X, adata.obs, adata.var, dict(adata.obsm), record)
    return with_genes(with_results(cells, {"qc_reads": reads, "qc_events": seen}, {}), adata)


def train_model(
    cells: AnnData, params: SpliceParams, seed: int, device: str
) -> tuple[Checkpoint, pd.DataFrame]:
    model = _trained(cells, record_of(cells).get("batch_key"), params, seed, device)
    checkpoint = model.to_checkpoint()
    checkpoint.metadata["label_key"] = record_of(cells).get("label_key")
    return checkpoint, model.history


def embed_cells(
    cells: AnnData, checkpoint: Checkpoint, params: Any, device: str
) -> tuple[Arrays, AnnData, PSI]:
    """``params`` are either pipeline's options."""
    from cellweave.methods.splicing.report import EMBEDDING

    model = model_of(checkpoint, device)
    model.adata = model.setup_preprocessed(cells)
    embedding = model.get_latent_representation()
    psi = PSI(cells.obs, junctions_of(checkpoint), model.iter_psi() if params.write_psi else None)
    result = with_results(cells, {}, {EMBEDDING: embedding})
    result.obsm.pop(GENES, None)
    return embedding_arrays(cells, embedding), result, psi


def model_of(checkpoint: Checkpoint, device: str) -> Any:
    kind = cellweave.SPLICEVI if checkpoint.model == "SPLICEVI" else cellweave.EDDISPLICE
    return kind.from_checkpoint(checkpoint, device=device)


def junctions_of(checkpoint: Checkpoint) -> pd.DataFrame:
    """A model's junctions, with the name of each one's event."""
    trained = checkpoint.metadata
    events = np.array(trained["event_names"])[trained["events"]]
    return pd.DataFrame({EVENT: events}, trained["genes"])


def compare_labels(cells: AnnData) -> pd.DataFrame:
    from cellweave.methods.splicing.differential import differential_splicing

    events, names = pd.factorize(cells.var[EVENT].astype(str))
    samples = read_batches(cells.obs, record_of(cells).get("sample_key"))
    table = differential_splicing(cells.X, events, labels_of(cells), samples).table
    return table.assign(
        event=names[table["event"].to_numpy(int)],
        junction=cells.var_names[table["junction"].to_numpy(int)],
    )


def predict_hidden_events(
    cells: AnnData, params: SpliceParams, seed: int, device: str
) -> dict[str, Any]:
    from cellweave.methods.splicing import evaluation

    rows = evaluation.sample_of(cells, seed, params.categorical_covariate_keys or ())
    sample = evaluation.by_event(cells, rows)
    visible, hidden = evaluation.hide_events(evaluation.most_variable_events(sample), seed)
    if not visible.X.nnz or visible.var[EVENT].is_unique:
        return {}
    if GENES in cells.obsm:
        is_paired = with_genes(visible, cells, rows).obsm[GENES].getnnz(axis=1) * visible.X.getnnz(
            axis=1
        )
        if np.count_nonzero(is_paired) < FEWEST_PAIRED:
            return {}
    logger.info("Fitting the most variable events again with a fifth hidden, to test the model.")
    model = _trained(visible, record_of(cells).get("batch_key"), params, seed, device)
    return evaluation.hidden_errors(model, visible, hidden) or {}


def report_splicing(
    cells: AnnData,
    hidden: dict[str, Any],
    differential: pd.DataFrame,
    within_types: pd.DataFrame,
    checkpoint: Checkpoint,
    source: str | None,
    seed: int,
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.splicing.report import FDR, TERMS, within_types_section

    training, history = (
        checkpoint.metadata["training"],
        pd.DataFrame(checkpoint.metadata["history"]),
    )
    note = (
        "A second model with the same options was fitted on up to 1,000 of the most variable "
        "events, with a random fifth of each cell's events hidden."
    )
    last = [training_section(training, history, TERMS)]
    more: dict[str, Any] = {"training": training}
    if checkpoint.model == "SPLICEVI":
        last.insert(0, within_types_section(within_types))
        more["events_within_types"] = int((within_types.get("fdr", np.ones(0)) < FDR).sum())
    metrics, page = judge_and_report(
        "splice_vae", cells, hidden, note, differential, last, source, seed
    )
    return metrics | more, page


def judge_and_report(
    pipeline: str,
    cells: AnnData,
    hidden: dict[str, Any],
    test_note: str,
    differential: pd.DataFrame,
    last: list[Section],
    source: str | None,
    seed: int,
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.splicing import evaluation, report

    rows = evaluation.sample_of(cells, seed)
    known = cells.obsm[report.EMBEDDING][rows], labels_of(cells)[rows]
    summary = report.coverage(cells) | {
        "hidden_events": hidden or None,
        "label_accuracy": evaluation.label_scores(evaluation.by_event(cells, rows), *known, seed)
        or None,
        "tested_between_cells_only": report.between_cells(differential),
    }
    verdict = report.judge(summary, differential)
    sections = report.sections(cells, rows, summary, test_note, seed)
    if len(differential):
        sections.append(report.differential_section(differential))
    page = render_page(pipeline, source, verdict, sections + last)
    return {**verdict.metrics(), **summary}, page


def _trained(
    cells: AnnData, batch_key: str | None, params: SpliceParams, seed: int, device: str
) -> Any:
    adata, is_joint = (
        with_genes(assemble(cells.X, cells.obs, cells.var, {}, {}), cells),
        GENES in cells.obsm,
    )
    kind = cellweave.SPLICEVI if is_joint else cellweave.EDDISPLICE
    covariates = params.model_dump(
        include={"categorical_covariate_keys", "continuous_covariate_keys"}
    )
    kind.setup_anndata(adata, batch_key=batch_key, **covariates)
    model = kind(adata, seed=seed, **params.of_model(is_joint=is_joint))
    model.train(device=device)
    return model
