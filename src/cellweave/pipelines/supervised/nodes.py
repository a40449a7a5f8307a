"""The nodes of ``supervised``. They import torch and scikit-learn only once they run."""

from typing import Any

import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.record import Arrays, record_of
from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.preprocess.cells import split_cells
from cellweave.methods.supervised.params import PredictionParams, SupervisedParams
from cellweave.pipelines.supervised_predict import nodes as predicting
from cellweave.report.page import Section, render_page
from cellweave.shell.datasets.earlier import Reference


def without_query(cells: AnnData, query_fraction: float, seed: int) -> AnnData:
    """The same cells are set aside as in ``preprocess``. They are labelled, and never learned."""
    return split_cells(cells, query_fraction, seed)[0] if query_fraction else cells


def evaluate_model(
    cells: AnnData, stored: Reference | None, params: SupervisedParams, seed: int, device: str
) -> Arrays:
    from cellweave.methods.supervised.evaluation import evaluate

    if stored is not None:
        if stored.evaluation is None:
            raise InputError(
                "run_type=predict needs the output of a supervised run. For a model's file alone, "
                "use the supervised_predict pipeline."
            )
        return stored.evaluation
    if "label_key" not in record_of(cells):
        columns = [name for name in cells.obs if not str(name).startswith("qc_")]
        raise InputError(
            "supervised learns from labels. Set label_key to one of the cells' columns "
            f"({listing(columns, 40)})."
        )
    return evaluate(cells, params, seed, device)


def train_classifier(
    cells: AnnData,
    evaluation: Arrays,
    stored: Reference | None,
    params: SupervisedParams,
    seed: int,
    device: str,
) -> tuple[Checkpoint, pd.DataFrame]:
    """``evaluation`` only orders the nodes, so that a split that cannot be made stops the run."""
    from cellweave.methods.supervised.evaluation import train

    checkpoint = stored.checkpoint if stored else train(cells, params, seed, device).to_checkpoint()
    return checkpoint, pd.DataFrame(checkpoint.metadata["history"])


def label_own_cells(
    cells: AnnData, checkpoint: Checkpoint, params: SupervisedParams, device: str
) -> tuple[Any, Arrays, pd.DataFrame, AnnData]:
    options = PredictionParams(ignore_gene_case=params.ignore_gene_case)
    return predicting.label_cells(cells, Reference(checkpoint, None, None), options, device)


def report_classifier(
    cells: AnnData,
    prediction: Any,
    evaluation: Arrays,
    checkpoint: Checkpoint,
    source: str | None,
    params: SupervisedParams,
    seed: int,
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.supervised import prediction_report, report

    summary, training = report.summarise(evaluation), checkpoint.metadata["training"]
    verdict, tested = report.judge(summary), report.test_sections(evaluation, summary)
    classes = checkpoint.metadata["classes"]
    labelled = prediction_report.sections(
        cells, prediction, classes, seed, plots=not params.no_plots
    )
    sections = tested + labelled
    if params.run_type == "predict":
        own = prediction_report.summarise(cells, prediction, classes)
        verdict, summary = prediction_report.judge(own), own | {"earlier_test": summary}
        notes = ["The model and its test are an earlier run's. Nothing was trained."]
        sections = [*labelled, Section("The reference", notes), *tested]
    sections.append(report.training_section(training, pd.DataFrame(checkpoint.metadata["history"])))
    metrics = {**verdict.metrics(), **summary, "training": training}
    return metrics, render_page("supervised", source, verdict, sections)
