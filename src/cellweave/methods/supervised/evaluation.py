"""A model trained without some cells, scored on them beside logistic regression."""

import logging
import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import UNKNOWN, UNLABELLED
from cellweave.data.genes import counts_of, log_normalised
from cellweave.data.record import Arrays, assemble, batches_of, labels_of, record_of, subset
from cellweave.methods.supervised.calibration import calibration_error
from cellweave.methods.supervised.kmeans import score_kmeans
from cellweave.methods.supervised.model import SimCLR
from cellweave.methods.supervised.params import SupervisedParams
from cellweave.methods.supervised.split import hold_out, named_batches, usable_labels
from cellweave.report.verdict import Verdict
from cellweave.training.minibatches import chunks, stratified_sample

logger = logging.getLogger(__name__)


_BASELINE_CELLS, _TUNING_CELLS = 20_000, 2000
_PENALTIES, _FOLDS = [1, 10, 100, 1000], 3
_DRAWS = 1000
_ENOUGH_OF_A_TYPE, _LEAST_RECALL = 10, 0.5


def train(cells: AnnData, params: SupervisedParams, seed: int, device: str) -> SimCLR:
    """A model of preprocessed cells, whose counts were checked with all their genes."""
    record = record_of(cells)
    adata = assemble(cells.X, cells.obs, cells.var, {}, record)
    batch_key = record.get("batch_key", "none")
    SimCLR.setup_anndata(adata, record["label_key"], batch_key, check_counts=False)
    model = SimCLR(adata, seed=seed, **params.model_options())
    model.train(device=device)
    return model


def evaluate(cells: AnnData, params: SupervisedParams, seed: int, device: str) -> Arrays:
    """The contents of ``evaluation.npz``. The split comes before all that is learned."""
    cells = subset(cells, usable_labels(labels_of(cells)) != UNLABELLED)
    labels, batches = labels_of(cells), batches_of(cells)
    if params.test_batches:
        held = named_batches(batches, labels, params.test_batches)
    else:
        held = hold_out(labels, batches, params.test_fraction, seed)
    if not held.any():
        raise InputError(f"{len(labels)} labelled cells are too few to test on. Label more.")
    whole = np.setdiff1d(batches[held], batches[~held])
    what = f"batches {listing(whole)}" if len(whole) else "a share of each type"
    logger.info("Holding out %s cells for the test: %s.", f"{held.sum():,}", what)

    training, test = subset(cells, ~held), subset(cells, held)
    model = train(training, params, seed, device)
    prediction = model.annotate(model.setup_preprocessed(test))
    arrays = {
        "obs_names": test.obs_names.to_numpy(dtype=str),
        "batches": batches[held],
        "held_out_batches": whole,
        "labels": labels[held],
        "predictions": prediction.table["best_label"].to_numpy(dtype=str),
        "unknown": (prediction.table["label"] == UNKNOWN).to_numpy(),
        "confidence": prediction.table["confidence"].to_numpy(),
        "classes": model.classes.to_numpy(dtype=str),
        "output": prediction.logits,
        **_logistic_regression(training, test, model.genes.tolist(), seed),
    }
    if params.run_type == "kmeans":
        embedding = model.get_latent_representation()
        table = score_kmeans(embedding, labels[~held], prediction.embedding, labels[held], seed)
        arrays |= {f"kmeans_{name}": column.to_numpy() for name, column in table.items()}
    return arrays


def scores(labels: np.ndarray, predictions: np.ndarray, confidence: np.ndarray) -> dict[str, Any]:
    correct = labels == predictions
    return {
        "accuracy": float(correct.mean()),
        "macro_f1": float(f1_score(labels, predictions, average="macro")),
        "weighted_f1": float(f1_score(labels, predictions, average="weighted")),
        "calibration_error": calibration_error(confidence, correct),
    }


def worst_type(labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
    """Of the types with enough cells to tell, the one whose cells least often get their label."""
    by_type = pd.Series(labels == predictions).groupby(labels)
    recalls = by_type.mean()[by_type.size() >= _ENOUGH_OF_A_TYPE]
    return {"name": recalls.idxmin(), "recall": float(recalls.min())} if len(recalls) else {}


def judge_worst_type(found: dict[str, Any], detail: str) -> Verdict | None:
    if not found or found["recall"] >= _LEAST_RECALL:
        return None
    share = f"Only {found['recall']:.0%} of the {found['name']} cells get their own label."
    headline = f"Most {found['name']} cells get the wrong label."
    return Verdict("care", headline, f"{detail} {share}", found["name"])


def f1_gain_interval(labels: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> list[float]:
    """The 95% bootstrap interval, over the test cells, of our macro F1 less theirs."""
    types, codes = np.unique([labels, ours, theirs], return_inverse=True)
    kinds, sizes = np.unique(codes.reshape(3, -1), axis=1, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(labels), sizes / len(labels), _DRAWS)
    truth, *found = kinds[..., None] == np.arange(len(types))
    f1 = []
    for predicted in found:
        totals = draws @ truth + draws @ predicted
        f1.append((2 * draws @ (truth & predicted) / totals.clip(1)).sum(1) / (totals > 0).sum(1))
    return np.quantile(f1[0] - f1[1], [0.025, 0.975]).tolist()


def tuned_regression(x: Any, labels: np.ndarray, seed: int) -> LogisticRegression:
    """Class-balanced, with the penalty that three-fold validation on a sample likes best."""
    classes = np.unique(labels, return_inverse=True)[1]
    rows = stratified_sample(
        classes, min(1, _TUNING_CELLS / len(labels)), 20, np.random.default_rng(seed)
    )
    regression = LogisticRegression(alpha=10, class_weight="balanced", max_iter=100)
    # Stopping short costs a baseline little.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if np.sort(np.bincount(classes))[-2] >= _FOLDS:
            search = GridSearchCV(
                regression, {"alpha": _PENALTIES}, scoring="f1_macro", cv=_FOLDS, refit=False
            )
            regression.set_params(**search.fit(x[rows], labels[rows]).best_params_)
        return regression.fit(x, labels)


def _logistic_regression(training: AnnData, test: AnnData, genes: list[str], seed: int) -> Arrays:
    labels = labels_of(training)
    classes = np.unique(labels, return_inverse=True)[1]
    fraction = min(1, _BASELINE_CELLS / len(labels))
    sample = stratified_sample(classes, fraction, 20, np.random.default_rng(seed))

    def expression(cells: AnnData, rows: np.ndarray) -> Any:
        depths = cells.obs["qc_counts"].to_numpy()[rows]
        return log_normalised(counts_of(cells.X[rows], cells.var, genes), depths)

    regression = tuned_regression(expression(training, sample), labels[sample], seed)
    parts = chunks(np.arange(test.n_obs), _BASELINE_CELLS)
    probabilities = np.vstack([regression.predict_proba(expression(test, rows)) for rows in parts])
    return {
        "baseline_predictions": regression.classes_[probabilities.argmax(1)],
        "baseline_confidence": probabilities.max(1),
    }
