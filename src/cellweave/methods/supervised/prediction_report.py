"""What a model said about a file's cells: the report of ``supervised_predict``."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.data.columns import UNKNOWN, UNLABELLED
from cellweave.data.record import batches_of, labels_of, notes_of
from cellweave.graph.maps import sample_rows, umap_map
from cellweave.methods.supervised.evaluation import judge_worst_type, scores, worst_type
from cellweave.methods.supervised.model import Prediction
from cellweave.report.figures import maps_by_group, maps_by_value, with_names
from cellweave.report.page import Section
from cellweave.report.verdict import Verdict

_MANY_UNKNOWN, _MOST_UNKNOWN = 0.05, 0.5
_LOW_CONFIDENCE = 0.7
_MANY_DOUBTFUL, _FEWEST = 0.03, 10
_LISTED_PAIRS = 8


def summarise(cells: AnnData, prediction: Prediction, classes: list[str]) -> dict[str, Any]:
    table = prediction.table
    unknown = (table["label"] == UNKNOWN).groupby(batches_of(cells)).mean()
    summary: dict[str, Any] = {
        "worst_batch": {"name": unknown.idxmax(), "unknown_share": float(unknown.max())},
        "cells": len(table),
        "unknown_share": float((table["label"] == UNKNOWN).mean()),
        "doubtful_share": float(prediction.is_doubtful.mean()),
        "alternative_share": float((table["alternative"] != "").mean()),
        "mean_confidence": float(table["confidence"].mean()),
        "new_batches": prediction.new_batches,
        "missing_gene_count": len(prediction.missing_genes),
        "missing_genes": prediction.missing_genes,
    }
    # Labels in another vocabulary say nothing about the predictions.
    labels = labels_of(cells)
    if (comparable := np.isin(labels, classes)).any():
        best = table["best_label"].to_numpy(dtype=str)[comparable]
        agreement = scores(labels[comparable], best, table["confidence"].to_numpy()[comparable])
        summary["scores"] = {"cells": int(comparable.sum()), **agreement}
        summary["worst_type"] = worst_type(labels[comparable], best)
    return summary


def judge(summary: dict[str, Any]) -> Verdict:
    unknown, confidence = summary["unknown_share"], summary["mean_confidence"]
    detail = (
        f"{unknown:.1%} of {summary['cells']:,} cells are unlike any trained type, and the mean "
        f"confidence is {confidence:.2f}."
    )
    if own := summary.get("scores"):
        detail += f" {own['accuracy']:.1%} agree with the file's own label, of {own['cells']:,}."
    if summary["missing_gene_count"]:
        missing = f"{summary['missing_gene_count']:,} of the model's genes are missing"
        detail += f" {missing}, which can make known cells look new."
    if unknown > _MOST_UNKNOWN:
        advice = "Check that the tissue, species and assay are the reference's."
        return Verdict("bad", "This did not help: most cells are unknown.", f"{detail} {advice}")
    if unknown > _MANY_UNKNOWN:
        return Verdict("care", "Some cells are unlike any type in the reference.", detail)
    if (doubtful := summary["doubtful_share"]) >= max(_MANY_DOUBTFUL, _FEWEST / summary["cells"]):
        detail += (
            f" {doubtful:.1%} are unknown or nearly so: sort by novelty, and check their markers."
        )
        return Verdict("care", "Some cells may be of a type that the reference lacks.", detail)
    if min(confidence, own["accuracy"] if own else 1) < _LOW_CONFIDENCE:
        return Verdict("care", "Many labels are uncertain.", detail)
    if failing := judge_worst_type(summary.get("worst_type", {}), detail):
        return failing
    if (batch := summary["worst_batch"])["unknown_share"] > _MOST_UNKNOWN / 2:
        detail += f" In batch {batch['name']}, {batch['unknown_share']:.0%} are unknown."
        return Verdict(
            "care", "One batch is unlike the reference.", detail, f"batch {batch['name']}"
        )
    return Verdict("good", "The cells are like the reference's, and are labelled.", detail)


def sections(
    cells: AnnData, prediction: Prediction, classes: list[str], seed: int, *, plots: bool
) -> list[Section]:
    table = prediction.table
    by_label = table.groupby("label")["confidence"]
    counts = pd.DataFrame({"Cells": by_label.size(), "Mean confidence": by_label.mean().round(2)})
    counts = counts.sort_values("Cells", ascending=False).rename_axis("Label").reset_index()
    result = [Section("Labels", notes_of(cells) + prediction.notes, counts)]
    if len(torn := table[(table["alternative"] != "") & (table["label"] != UNKNOWN)]):
        names = np.sort(torn[["best_label", "alternative"]].to_numpy(str), axis=1)
        pairs = pd.DataFrame(names, columns=["Either", "Or"]).value_counts().head(_LISTED_PAIRS)
        about = (
            "These cells could be of either type. predictions.csv has the second as alternative."
        )
        result.append(
            Section("Pairs that cannot be told apart", [about], pairs.reset_index(name="Cells"))
        )
    if plots:
        rows = sample_rows(len(table), seed)
        points = umap_map(prediction.embedding[rows], seed)
        predicted, own = table["label"].to_numpy(dtype=str)[rows], labels_of(cells)[rows]
        batches = batches_of(cells)
        figures = [
            with_names(maps_by_group({"Predicted label": points}, predicted, "Label", classes)),
            maps_by_value({"Confidence": points}, table["confidence"].to_numpy()[rows]),
            maps_by_group({"Batch": points}, batches[rows], "Batch", batches),
        ]
        if (own != UNLABELLED).any():
            by_own = maps_by_group({"The file's own label": points}, own, "Label", classes)
            figures.insert(1, with_names(by_own))
        about = f"UMAP of {len(rows):,} cells. The encoder draws even new types to trained ones."
        result.append(Section("The embedding", [about], figures=figures, columns=2))
    return result
