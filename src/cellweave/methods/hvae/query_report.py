"""The report of ``hvae_predict``: new cells beside the reference's, with and without fitting."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.data.columns import UNLABELLED
from cellweave.data.record import Arrays, labels_of, notes_of
from cellweave.graph.maps import sample_rows, umap_map
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.hvae.query import MappedQuery
from cellweave.methods.hvae.report import TERMS
from cellweave.methods.hvae.scores import NEIGHBOURS, Scores, batch_mixing
from cellweave.report.figures import maps_by_group, training_curves, with_names
from cellweave.report.page import Section
from cellweave.report.verdict import Verdict

_MAP_CELLS = 1500
_REFERENCE_CELLS = 20_000
_MOSTLY_INSIDE, _MOSTLY_OUTSIDE = 0.8, 0.5
_CLEAR_LOSS = 0.05
_SCORES = {
    "inside": ("Within the reference", "As near to reference cells as 99% of those are themselves"),
    "mixing": ("Mixing", "With the reference; lower where the mix of cell types differs"),
    "label_agreement": ("Label agreement", "Reference neighbours that have the cell's own label"),
}


def summarise(
    cells: AnnData, mapped: MappedQuery, reference: Arrays | None, seed: int
) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "cells": cells.n_obs,
        "new_batches": mapped.new_batches,
        "missing_gene_count": len(mapped.missing_genes),
        "missing_genes": mapped.missing_genes,
    }
    if mapped.fitting:
        summary["training"] = {k: v for k, v in vars(mapped.fitting).items() if k != "history"}
    if reference is not None:
        ours = sample_rows(cells.n_obs, seed)
        theirs = sample_rows(len(reference["labels"]), seed, _REFERENCE_CELLS)
        known = reference["embedding"][theirs], reference["labels"][theirs]
        for key, embedding in [("scores", mapped.embedding), ("unfitted_scores", mapped.unfitted)]:
            summary[key] = _score(embedding[ours], labels_of(cells)[ours], *known)
    return summary


def _score(
    query: np.ndarray, labels: np.ndarray, reference: np.ndarray, reference_labels: np.ndarray
) -> Scores:
    usual = find_neighbours(reference, NEIGHBOURS).distances.mean(1)
    nearest = find_neighbours(reference, NEIGHBOURS, query)
    comparable = (labels != UNLABELLED) & np.isin(labels, reference_labels)
    agreement = reference_labels[nearest.indices] == labels[:, None]
    # Labels that only one side has would leave no group to mix in.
    groups = [reference_labels, labels]
    if comparable.mean() < 0.5:
        groups = [np.full(len(part), UNLABELLED) for part in groups]
    side = np.repeat([0, 1], [len(reference), len(query)])
    return {
        "inside": float(np.mean(nearest.distances.mean(1) <= np.quantile(usual, 0.99))),
        "mixing": batch_mixing(np.vstack([reference, query]), side, np.concatenate(groups)),
        "label_agreement": float(agreement[comparable].mean()) if comparable.any() else None,
    }


def judge(summary: dict[str, Any]) -> Verdict:
    detail = f"{summary['cells']:,} cells, with {len(summary['new_batches'])} new batch(es)."
    if summary["missing_gene_count"]:
        detail += f" {summary['missing_gene_count']:,} of the model's genes are missing."
    if "scores" not in summary:
        advice = "To compare them with its cells, set reference to an hvae run's output folder."
        return Verdict("care", "The cells are mapped on the model alone.", f"{detail} {advice}")
    before, after = summary["unfitted_scores"], summary["scores"]
    detail += f" {after['inside']:.0%} lie within the reference."
    if summary["new_batches"] and after["mixing"] is not None:
        detail += (
            f" Fitting took their mixing from {before['mixing']:.2f} to {after['mixing']:.2f}."
        )
    if after["inside"] < _MOSTLY_INSIDE:
        advice = "They may be types or states that it lacks. Run hvae on both sets together."
        if after["inside"] < _MOSTLY_OUTSIDE:
            return Verdict("bad", "Most cells lie outside the reference.", f"{detail} {advice}")
        return Verdict("care", "Many cells lie outside the reference.", f"{detail} {advice}")
    if any(after[k] is not None and after[k] < before[k] - _CLEAR_LOSS for k in _SCORES):
        return Verdict("care", "This did not help: fitting made a score worse.", detail)
    return Verdict("good", "The new cells lie among the reference's.", detail)


def sections(
    cells: AnnData,
    mapped: MappedQuery,
    reference: Arrays | None,
    summary: dict[str, Any],
    seed: int,
) -> list[Section]:
    result = []
    if reference is not None:
        table = pd.DataFrame(
            [
                [title, *(_shown(summary[s][key]) for s in ("unfitted_scores", "scores")), meaning]
                for key, (title, meaning) in _SCORES.items()
            ],
            columns=["Score", "Without fitting", "cellweave", "Meaning"],
        )
        result.append(Section("Scores", ["From 0 to 1; higher is better."], table))
        ours = sample_rows(cells.n_obs, seed, _MAP_CELLS)
        theirs = sample_rows(len(reference["labels"]), seed, _MAP_CELLS)
        embeddings = {"Without fitting": mapped.unfitted} if mapped.fitting else {}
        maps = {
            title: umap_map(np.vstack([reference["embedding"][theirs], embedding[ours]]), seed)
            for title, embedding in (embeddings | {"Mapped": mapped.embedding}).items()
        }
        sides = np.repeat(["reference", "new"], [len(theirs), len(ours)])
        labels = np.concatenate([reference["labels"][theirs], labels_of(cells)[ours]])
        figures = [maps_by_group(maps, sides, "Cells", known=["reference"])]
        if (labels != UNLABELLED).any():
            figures.append(with_names(maps_by_group(maps, labels, "Label", reference["labels"])))
        about = "Each panel is its own UMAP. The reference's embedding is the same in both."
        if not mapped.fitting:
            about = "UMAP of the reference's cells and the new ones. Nothing was fitted."
        result.insert(0, Section("On the reference", [about], None, figures, 2 // len(maps)))
    history = pd.DataFrame(mapped.fitting.history if mapped.fitting else [])
    curves = [training_curves(history, TERMS)] if len(history) else []
    return [
        *result,
        Section("Cells, genes and batches", notes_of(cells) + mapped.notes, figures=curves),
    ]


def _shown(score: float | None) -> str:
    return "not defined" if score is None else f"{score:.2f}"
