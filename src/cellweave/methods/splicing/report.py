"""The report of ``splice_vae`` and ``splice_vae_predict``."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import listing
from cellweave.data.columns import UNLABELLED
from cellweave.data.junctions.layers import EVENT
from cellweave.data.record import batches_of, labels_of, notes_of
from cellweave.graph.maps import umap_map
from cellweave.methods.splicing.modalities import MODALITIES
from cellweave.report.figures import PALETTE, maps_by_group, maps_by_value, panels, with_names
from cellweave.report.page import Section
from cellweave.report.verdict import Verdict

EMBEDDING = "X_splice"
FDR = 0.05
_CLEAR_GAIN = 0.01
_LEAST_CELLS = 10
_TOP_EVENTS = 5
_PREDICTIONS = {
    "rmse": "cellweave",
    "junction_mean_rmse": "Each junction's mean",
    "average_cell_rmse": "The model's average cell, in the cell's own batch",
}
TERMS = {"reconstruction": "Reconstruction", "latent_kl": "Latent KL", "loss": "Total loss"}
_SPACES = {
    "latent": "cellweave's latent space",
    "psi_pca": "PCA of centred PSI",
    "mask_pca": "PCA of which events are observed (no splicing information)",
}


def coverage(cells: AnnData) -> dict[str, Any]:
    events = cells.obs["qc_events"]
    return {
        "cells": cells.n_obs,
        "events": cells.var[EVENT].nunique(),
        "junctions": cells.n_vars,
        "observed_share": float(events.mean() / cells.var[EVENT].nunique()),
        "cells_without_reads": int((events == 0).sum()),
    }


def between_cells(differential: pd.DataFrame) -> list[str]:
    return differential.loc[differential["replicates"] == "cells only", "label"].unique().tolist()


def judge(summary: dict[str, Any], differential: pd.DataFrame) -> Verdict:
    hidden, labels, details = summary["hidden_events"], summary["label_accuracy"], []
    if hidden:
        details.append(
            f"On hidden events, the error in PSI is {hidden['rmse']:.3f}, against "
            f"{hidden['junction_mean_rmse']:.3f} for each junction's mean and "
            f"{hidden['average_cell_rmse']:.3f} for the model's average cell."
        )
    if labels:
        details.append(
            f"The latent space names {labels['latent']:.0%} of the labels; which events are "
            f"observed names {labels['mask_pca']:.0%} on its own."
        )
    if len(differential) and differential["fdr"].notna().any():
        found = differential.loc[differential["fdr"] < FDR, "event"].nunique()
        details.append(f"{found:,} events differ between labels at an FDR of {FDR:.0%}.")
    if unreplicated := between_cells(differential):
        details.append(
            f"For {listing(unreplicated, 4)}, a group has fewer than two samples, so events are "
            "only ranked, with no FDR."
        )
    detail = " ".join(details)
    if not hidden or hidden["cells"] < _LEAST_CELLS:
        return Verdict("bad", "There are too few cells or reads to test the model.", detail)
    baseline = min(hidden["junction_mean_rmse"], hidden["average_cell_rmse"])
    if hidden["rmse"] >= (1 - _CLEAR_GAIN) * baseline or hidden["gain_in_standard_errors"] < 2:
        return Verdict("care", "This did not help: an average over cells does as well.", detail)
    return Verdict("good", "Cells differ in splicing, and the model predicts how.", detail)


def sections(
    cells: AnnData, rows: np.ndarray, summary: dict[str, Any], test_note: str, seed: int
) -> list[Section]:
    result = [_coverage(cells, summary), _maps(cells, rows, seed)]
    if hidden := summary["hidden_events"]:
        errors = [f"{hidden[key]:.3f}" for key in _PREDICTIONS]
        table = pd.DataFrame({"Prediction": _PREDICTIONS.values(), "RMSE": errors})
        scored = "The error is over {pairs:,} hidden pairs with {least_reads} reads or more."
        result.append(Section("Hidden events", [test_note, scored.format(**hidden)], table))
    if labels := summary["label_accuracy"]:
        shown = [[title, f"{labels[key]:.2f}"] for key, title in _SPACES.items()]
        about = (
            "The share of cells whose neighbours give their label. Which events are observed "
            "follows gene expression, so a high score alone does not show that splicing differs."
        )
        result.append(
            Section("Labels", [about], pd.DataFrame(shown, columns=["Space", "Accuracy"]))
        )
    return result


def differential_section(differential: pd.DataFrame) -> Section:
    is_leading = differential["fdr"].isna() & (differential["rank"] <= _TOP_EVENTS)
    found = differential[(differential["fdr"] < FDR) | is_leading]
    top = (
        found.sort_values("delta_psi", key=abs, ascending=False).groupby("label").head(_TOP_EVENTS)
    )
    top = top.sort_values("label", kind="stable")
    table = pd.DataFrame(
        {
            "Label": top["label"],
            "Event": top["event"],
            "Junction": top["junction"],
            "Cells": top["cells"],
            "Other cells": top["cells_others"],
            "PSI": top["psi"].round(2),
            "In other cells": top["psi_others"].round(2),
            "ΔPSI": top["delta_psi"].round(2),
            "FDR": top["fdr"].map("{:.1e}".format, "ignore").astype(object).fillna("none"),
            "Replicates": top["replicates"],
        }
    )
    about = (
        f"The largest changes at an FDR of {FDR:.0%}, or without replicates the first, from "
        "observed reads alone. differential.csv has every test, and why any was not made."
    )
    return Section("Top events by label", [about], table if len(table) else None)


def within_types_section(table: pd.DataFrame) -> Section:
    title = "What splicing adds to expression"
    joint = "The latent space reads the genes too, so its label score is mostly theirs."
    if table.empty:
        return Section(title, ["Too few events are observed in enough cells to tell.", joint])
    found = table[table["fdr"] < FDR]
    about = (
        f"{len(found):,} of {len(table):,} variable events vary within an expression type, at an "
        f"FDR of {FDR:.0%}. They follow a pattern found in other events, beyond what the type, the "
        "genes' main axes, the batch and the depth explain. within_types.csv has every test."
    )
    shown = found.head(2 * _TOP_EVENTS).round({"psi_spread": 2}).drop(columns="p_value")
    shown = shown.assign(fdr=shown["fdr"].map("{:.1e}".format))
    shown.columns = ["Event", "Junction", "Cells", "Spread of PSI", "FDR"]
    return Section(title, [about, joint], shown if len(shown) else None)


def _coverage(cells: AnnData, summary: dict[str, Any]) -> Section:
    titles = {"qc_events": "Events observed in a cell", "qc_reads": "Junction reads in a cell"}
    figure = panels(list(titles.values()), height=280).update_layout(showlegend=False)
    for column, key in enumerate(titles, start=1):
        heights, edges = np.histogram(cells.obs[key], 40)
        middles = (edges[1:] + edges[:-1]) / 2
        figure.add_bar(x=middles, y=heights, marker_color=PALETTE[0], row=1, col=column)
    about = (
        "{cells:,} cells and {events:,} events of {junctions:,} junctions. A cell observes "
        "{observed_share:.1%} of the events; {cells_without_reads:,} observe none."
    ).format(**summary)
    figure.update_yaxes(title="cells", col=1)
    return Section("Coverage", [about, *notes_of(cells)], figures=[figure])


def _maps(cells: AnnData, rows: np.ndarray, seed: int) -> Section:
    points = umap_map(cells.obsm[EMBEDDING][rows], seed)
    labels, batches = labels_of(cells), batches_of(cells)
    depth = cells.obs["qc_events"].to_numpy()[rows]
    figures = [maps_by_value({"Depth": points}, depth, "Events", (depth.min(), depth.max()))]
    if MODALITIES in cells.obs:
        kinds = cells.obs[MODALITIES].to_numpy(str)
        figures.append(maps_by_group({"Modalities": points}, kinds[rows], "Has", kinds))
    if len(np.unique(batches)) > 1:
        figures.insert(0, maps_by_group({"Batch": points}, batches[rows], "Batch", batches))
    if (labels != UNLABELLED).any():
        by_label = maps_by_group({"Label": points}, labels[rows], "Label", labels)
        figures.insert(0, with_names(by_label))
    about = f"UMAP of {len(rows):,} cells. Groups that follow depth are probably not biology."
    return Section("The latent space", [about], figures=figures, columns=2)
