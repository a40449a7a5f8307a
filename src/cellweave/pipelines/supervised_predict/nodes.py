"""The nodes of ``supervised_predict``. They import torch and scikit-learn only once they run."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import cellweave
from cellweave.data.record import embedding_arrays, with_results
from cellweave.methods.supervised.params import PredictionParams
from cellweave.report.page import render_page
from cellweave.shell.datasets.earlier import Reference

EMBEDDING = "X_supervised"
_OBS_COLUMNS = {
    "label": "predicted_label",
    "best_label": "best_label",
    "confidence": "label_confidence",
    "novelty": "novelty",
    "alternative": "alternative_label",
}


def label_cells(
    cells: AnnData, reference: Reference, params: PredictionParams, device: str
) -> tuple[Any, dict[str, np.ndarray], pd.DataFrame, AnnData]:
    model = cellweave.SimCLR.from_checkpoint(reference.checkpoint, device=device)
    prediction = model.annotate(
        model.setup_preprocessed(cells), ignore_gene_case=params.ignore_gene_case
    )
    table = prediction.table
    columns = {name: np.array(table[column].tolist()) for column, name in _OBS_COLUMNS.items()}
    return (
        prediction,
        embedding_arrays(cells, prediction.embedding),
        table.drop(columns="novelty").reset_index(),
        with_results(cells, columns, {EMBEDDING: prediction.embedding}),
    )


def report_labels(
    cells: AnnData,
    prediction: Any,
    reference: Reference,
    source: str | None,
    params: PredictionParams,
    seed: int,
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.supervised import prediction_report as report

    classes = reference.checkpoint.metadata["classes"]
    summary = report.summarise(cells, prediction, classes)
    verdict = report.judge(summary)
    sections = report.sections(cells, prediction, classes, seed, plots=not params.no_plots)
    page = render_page("supervised_predict", source, verdict, sections)
    return {**verdict.metrics(), **summary}, page
