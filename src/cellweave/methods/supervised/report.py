"""The report of ``supervised``: the held-out test, beside logistic regression."""

from typing import Any

import numpy as np
import pandas as pd
from plotly import graph_objects as go
from sklearn.metrics import confusion_matrix, f1_score

from cellweave.core.errors import listing
from cellweave.data.record import Arrays
from cellweave.methods.supervised.calibration import reliability
from cellweave.methods.supervised.evaluation import (
    f1_gain_interval,
    judge_worst_type,
    scores,
    worst_type,
)
from cellweave.report.figures import GREY, PALETTE, named_ticks, panels, training_curves
from cellweave.report.page import Section
from cellweave.report.verdict import Verdict

_USEFUL_ACCURACY = 0.7
_ENOUGH_CELLS = 20
_METHODS = {"cellweave": "", "Logistic regression": "baseline_"}
_SCORES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "calibration_error": "Calibration error (lower is better)",
}
_TERMS = {"nt_xent": "NT-Xent", "classifier": "Classifier", "loss": "Total loss"}


def summarise(test: Arrays) -> dict[str, Any]:
    ours, baseline = (
        scores(test["labels"], test[f"{prefix}predictions"], test[f"{prefix}confidence"])
        for prefix in _METHODS.values()
    )
    summary = {
        "test_cells": len(test["labels"]),
        "held_out_batches": test["held_out_batches"].tolist(),
        "scores": ours | {"unknown_share": float(test["unknown"].mean())},
        "logistic_regression_scores": baseline,
        "macro_f1_gain": dict(
            zip(
                ("low", "high"),
                f1_gain_interval(test["labels"], test["predictions"], test["baseline_predictions"]),
                strict=True,
            )
        ),
        "worst_type": worst_type(test["labels"], test["predictions"]),
    }
    table = _kmeans_table(test)
    for row in table.astype(object).where(table.notna(), None).to_dict("records"):
        summary.setdefault("kmeans", {})[str(row.pop("clusters"))] = row
    return summary


def judge(summary: dict[str, Any]) -> Verdict:
    ours, baseline = summary["scores"], summary["logistic_regression_scores"]
    cells, batches = f"{summary['test_cells']:,} cells", summary["held_out_batches"]
    where = f"{cells} of unseen batches ({listing(batches, 4)})" if batches else f"{cells} held out"
    detail = (
        f"On {where}, accuracy is {ours['accuracy']:.2f} and macro F1 {ours['macro_f1']:.3f}; "
        f"logistic regression's macro F1 is {baseline['macro_f1']:.3f}."
    )
    low, high = summary["macro_f1_gain"].values()
    detail += f" The 95% interval of the difference is {low:+.3f} to {high:+.3f}."
    if not batches:
        detail += " Their batches were also trained on, so a new batch will score lower."
    if ours["accuracy"] < _USEFUL_ACCURACY:
        advice = "Check the labels, and merge the types that the confusion matrix mixes up."
        return Verdict("bad", "Many cells get the wrong label.", f"{detail} {advice}")
    if summary["test_cells"] < _ENOUGH_CELLS:
        return Verdict("care", "Too few cells were held out to judge the labels.", detail)
    if failing := judge_worst_type(summary["worst_type"], detail):
        return failing
    if high < 0:
        return Verdict("care", "This did not help: logistic regression does better.", detail)
    if low <= 0:
        return Verdict("good", "The labels are level with logistic regression's.", detail)
    return Verdict("good", "The labels are better than logistic regression's.", detail)


def test_sections(test: Arrays, summary: dict[str, Any]) -> list[Section]:
    types = np.union1d(test["labels"], test["classes"])
    by_method = zip(_METHODS, ("scores", "logistic_regression_scores"), strict=True)
    table = {name: [f"{summary[key][s]:.3f}" for s in _SCORES] for name, key in by_method}
    notes = [
        "A model that never saw these cells labelled them. The saved model was then trained on "
        "all labelled cells. Logistic regression is class-balanced, has the same genes, and "
        "takes its penalty from cross-validation."
    ]
    if len(untrained := np.setdiff1d(test["labels"], test["classes"])):
        notes.append(f"Only the held-out cells hold {listing(untrained)}, whose F1 is therefore 0.")
    sections = [
        Section("The test", notes, pd.DataFrame({"Score": _SCORES.values(), **table})),
        Section(
            "Confusion",
            ["Each row counts where one type's cells went. Colour shows their share."],
            figures=[_confusion(test, types)],
        ),
        Section(
            "F1 by type, and calibration",
            ["On the diagonal, 80% confidence is right 80% of the time. Size shows cells."],
            figures=[_f1_and_calibration(test, np.unique(test["labels"]))],
        ),
    ]
    if len(kmeans := _kmeans_table(test)):
        about = (
            "Each k-means cluster of the training cells takes the commonest label among 50 of its "
            "cells, and 30 neighbours pass those on to the held-out cells. The label silhouette is "
            "that of the held-out cells."
        )
        kmeans = kmeans.round(3).rename(columns=lambda name: name.replace("_", " ").capitalize())
        sections.append(
            Section("K-means", [about], kmeans.astype(str).replace("nan", "not defined"))
        )
    return sections


def training_section(training: dict[str, Any], history: pd.DataFrame) -> Section:
    summary = (
        f"The saved model learned from {training['cells']:,} labelled cells in "
        f"{training['steps']:,} steps on {training['device']}. With its calibration, that took "
        f"{training['seconds']:.1f} s."
    )
    return Section("Training", [summary], figures=[training_curves(history, _TERMS)])


def _kmeans_table(test: Arrays) -> pd.DataFrame:
    prefix = "kmeans_"
    return pd.DataFrame(
        {k.removeprefix(prefix): v for k, v in test.items() if k.startswith(prefix)}
    )


def _confusion(test: Arrays, types: np.ndarray) -> go.Figure:
    counts = confusion_matrix(test["labels"], test["predictions"], labels=types)
    figure = panels([""], height=220 + 32 * min(len(types), 30))
    figure.add_heatmap(
        z=counts / np.maximum(counts.sum(1, keepdims=True), 1),
        text=np.where(counts > 0, counts.astype(str), ""),
        texttemplate="%{text}" if len(types) <= 30 else None,
        hovertemplate="%{y} labelled as %{x}: %{text} cells<extra></extra>",
        colorscale=["white", PALETTE[0]],
        zmin=0,
        zmax=1,
        colorbar={"title": "share", "thickness": 14},
    )
    figure.update_xaxes(named_ticks(types), title="predicted")
    return figure.update_yaxes(named_ticks(types), title="true", autorange="reversed")


def _f1_and_calibration(test: Arrays, types: np.ndarray) -> go.Figure:
    figure = panels(["F1", "Calibration"], height=max(420, 120 + 28 * min(len(types), 60)))
    diagonal = {"mode": "lines", "line_color": GREY, "showlegend": False, "hoverinfo": "skip"}
    figure.add_scatter(x=[0, 1], y=[0, 1], row=1, col=2, **diagonal)
    for colour, (name, prefix) in zip(PALETTE, _METHODS.items(), strict=False):
        predictions, style = test[f"{prefix}predictions"], {"name": name, "legendgroup": name}
        each = f1_score(test["labels"], predictions, labels=types, average=None)
        figure.add_bar(x=each, orientation="h", marker_color=colour, row=1, col=1, **style)
        correct = predictions == test["labels"]
        sizes, claimed, accuracy = reliability(test[f"{prefix}confidence"], correct)
        marker = {"color": colour, "size": 5 + 20 * np.sqrt(sizes / sizes.sum())}
        figure.add_scatter(
            x=claimed, y=accuracy, marker=marker, showlegend=False, row=1, col=2, **style
        )
    figure.update_yaxes(named_ticks(types), autorange="reversed", col=1)
    figure.update_xaxes(range=[0, 1], col=1)
    figure.update_xaxes(title="confidence", domain=[0.57, 1], col=2)
    return figure.update_yaxes(title="accuracy", title_standoff=2, col=2)
