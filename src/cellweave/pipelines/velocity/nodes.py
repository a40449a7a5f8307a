"""The nodes of ``velocity``. They import torch and scikit-learn only once they run."""

from typing import Any

import pandas as pd
from anndata import AnnData

import cellweave
from cellweave.data.large.tables import is_on_disk
from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.velocity.layers import require_tables
from cellweave.methods.velocity.params import VelocityParams
from cellweave.pipelines.velocity.reading import as_read
from cellweave.report.page import render_page, training_section


def smooth_counts(
    cells: AnnData, params: VelocityParams, seed: int
) -> tuple[AnnData, pd.DataFrame]:
    from cellweave.methods.velocity.preparation import prepare

    return prepare(
        cells, params.model_copy(update=as_read(cells)), seed, check=False, may_spill=True
    )


def train_model(
    cells: AnnData, params: VelocityParams, seed: int, device: str
) -> tuple[Checkpoint, pd.DataFrame]:
    from cellweave.methods.velocity.preparation import TRAINING_CELLS
    from cellweave.methods.velocity.sampling import sample_of

    if is_on_disk(cells.layers["Ms"]):
        cells = sample_of(cells, seed, TRAINING_CELLS)
    require_tables(2, *cells.shape)  # velocity and time, which would be refused after training
    model = cellweave.VELOVI(
        cellweave.VELOVI.setup_preprocessed(cells), seed=seed, **params.of_model()
    )
    model.train(device=device)
    return model.to_checkpoint(), model.history


def infer_velocity(
    cells: AnnData, checkpoint: Checkpoint, params: VelocityParams, seed: int, device: str
) -> AnnData:
    from cellweave.methods.velocity.conclusions import concluded

    model = cellweave.VELOVI.from_checkpoint(checkpoint, device=device)
    return concluded(model, cells, params, seed)


def report_velocity(
    cells: AnnData, checkpoint: Checkpoint, source: str | None, seed: int, device: str
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame, str]:
    return judge_and_report("velocity", cells, checkpoint, source, seed, device)


def judge_and_report(
    pipeline: str,
    cells: AnnData,
    checkpoint: Checkpoint,
    source: str | None,
    seed: int,
    device: str,
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame, str]:
    from cellweave.methods.velocity import report
    from cellweave.methods.velocity.conclusions import evidence_of
    from cellweave.methods.velocity.fates import drivers_of
    from cellweave.methods.velocity.verdict import judge

    model = cellweave.VELOVI.from_checkpoint(checkpoint, device=device)
    evidence, drivers = evidence_of(cells), drivers_of(cells, seed)
    verdict = judge(evidence.scores, evidence.groups, evidence.transitions)
    metrics = {**verdict.metrics(), **report.summarise(cells, evidence)}
    sections = report.sections(model, cells, evidence, drivers, seed)
    if pipeline == "velocity":
        metrics["training"] = model.training_summary
        sections.append(training_section(model.training_summary, model.history, report.TERMS))
    return metrics, evidence.permutation, drivers, render_page(pipeline, source, verdict, sections)
