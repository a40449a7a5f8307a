"""The report of ``velocity`` and ``velocity_predict``."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.data.gene_identity import gene_symbols
from cellweave.data.record import labels_of, notes_of
from cellweave.graph.maps import sample_rows
from cellweave.methods.velocity.conclusions import SUPPORT
from cellweave.methods.velocity.fate_report import fate_sections
from cellweave.methods.velocity.figures import by_support, phase_portraits, stream_plot, streamlines
from cellweave.methods.velocity.model import VELOVI
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.params import VELOVIParams
from cellweave.methods.velocity.sampling import sample_of
from cellweave.methods.velocity.trust import Evidence
from cellweave.methods.velocity.verdict import CHECKS, SUPPORTED, directions_of
from cellweave.report.figures import maps_by_value, plain
from cellweave.report.page import Section

_SHOWN_CELLS, _STREAM_CELLS, _PORTRAIT_CELLS = 5000, 20_000, 1500
_PORTRAITS, _CURVE_POINTS = 6, 60
_MAP_TITLES = {"X_umap": "UMAP", "X_tsne": "t-SNE"}
TERMS = {
    "reconstruction": "Reconstruction",
    "latent_kl": "Latent KL",
    "state_kl": "State KL",
    "switch": "Switch penalty",
    "flow": "Distance from the pooled flow",
    "loss": "Total loss",
}
_TRANSITION_COLUMNS = {
    "source": "From",
    "target": "To",
    "direction": "Arrows run",
    "map": "On the map",
    "unguided_map": "Without guidance",
    "steady_state_map": "Steady-state model",
    "space": "In the smoothing space",
    "steady_state_space": "Steady-state model there",
}


def summarise(cells: AnnData, evidence: Evidence) -> dict[str, Any]:
    groups = evidence.groups
    summary = {
        "cells": cells.n_obs,
        "genes": cells.n_vars,
        "checks": {name: float(score) for name, score in evidence.scores.items()},
        "supported_share": float(
            np.average(groups["support"] == SUPPORTED, weights=groups["cells"])
        ),
    }
    if len(scored := evidence.transitions.dropna()):
        summary["cbdir"] = scored.mean(numeric_only=True).to_dict()
    return summary


def sections(
    model: VELOVI, cells: AnnData, evidence: Evidence, drivers: pd.DataFrame, seed: int
) -> list[Section]:
    sample = sample_of(cells, seed, _SHOWN_CELLS)
    return [
        _checks(evidence.scores),
        *_guidance(model.params, evidence.scores),
        *_maps(cells, seed),
        _groups(evidence.groups),
        _transitions(evidence.transitions, is_guided=model.params.is_guided),
        *fate_sections(sample, drivers),
        _portraits(model, sample, evidence.permutation, seed),
        Section("Cells and genes", notes_of(cells)),
    ]


def _guidance(params: VELOVIParams, scores: dict[str, float]) -> list[Section]:
    if not params.is_guided:
        return []
    given = {"root": params.root, "time_key": params.time_key}
    named = " and ".join(f"{name}={value}" for name, value in given.items() if value is not None)
    about = (
        f"The fit was guided by {named}, so the arrows are no evidence for that order. The checks "
        "test what the counts say alone. That flow has a mean cosine of "
        f"{scores['with_guide']:.2f} with the arrows, where 1 is the same and -1 the opposite."
    )
    return [Section("Guidance", [about])]


def _groups(groups: pd.DataFrame) -> Section:
    about = (
        "Whether each group's own counts bear out its arrows, on genes that did not shape the flow "
        "that is tested. A pool of stem cells or a mature type is at rest, and has no support."
    )
    shown = groups[["group", "cells", "support", "lead", "z"]].round({"lead": 2, "z": 1})
    columns = ["Group", "Cells checked", "Arrows", "Unspliced leads", "z"]
    return Section("Support by cell type", [about], shown.set_axis(columns, axis=1))


def _checks(scores: dict[str, float]) -> Section:
    rows = [
        [c.title, f"{scores[name]:.2f}", c.result(scores[name]), c.passes_from, c.meaning]
        for name, c in CHECKS.items()
        if name in scores
    ]
    columns = ["Check", "Score", "Result", "Passes from", "Meaning"]
    return Section("Checks", table=pd.DataFrame(rows, columns=columns))


def _maps(cells: AnnData, seed: int) -> list[Section]:
    key = cells.uns["velocity_params"]["map"]
    points, arrows = (
        dense(cells.obsm[name])[:, :2] for name in (key, f"velocity_{key.removeprefix('X_')}")
    )
    many, rows = (sample_rows(cells.n_obs, seed, most) for most in (_STREAM_CELLS, _SHOWN_CELLS))
    is_supported = (cells.obs[SUPPORT] == SUPPORTED).to_numpy()
    lines = by_support(streamlines(points[many], arrows[many]), points[many], is_supported[many])
    shown, obs, labels = points[rows], cells.obs.iloc[rows], labels_of(cells)
    angles = np.degrees(np.arccos(obs["directional_cosine_sim_mean"].to_numpy()))
    widest, title = np.quantile(angles, 0.99), _MAP_TITLES.get(key, key)
    return [
        Section(
            "Direction",
            [
                "Lines follow the mean arrow of nearby cells. Any data gives lines, even noise, so "
                "they are faded where the cells' own counts do not support them."
            ],
            figures=[stream_plot(shown, lines, labels[rows], labels, plain(title))],
        ),
        Section(
            "Time and uncertainty",
            [
                "Latent time orders the cells along the arrows, and has no unit. Uncertainty is "
                "the angle between a cell's sampled velocities and their mean."
            ],
            figures=[
                maps_by_value({"Latent time": shown}, obs["latent_time"].to_numpy(), "Time"),
                maps_by_value({"Uncertainty": shown}, angles, "Degrees", (0, widest)),
            ],
            columns=2,
        ),
    ]


def _transitions(table: pd.DataFrame, *, is_guided: bool) -> Section:
    if table.empty:
        about = "None was named. The option transitions takes labels, as in Stem>Progenitor."
        return Section("Known transitions", [about])
    table = table.assign(direction=directions_of(table))
    if len(table) > 1:
        mean = table.mean(numeric_only=True).to_dict() | {
            "source": "Mean",
            "target": "",
            "direction": "",
        }
        table = pd.concat([table, pd.DataFrame([mean])])
    shown = table.filter(list(_TRANSITION_COLUMNS)).rename(columns=_TRANSITION_COLUMNS)
    about = (
        "CBDir is the mean cosine between arrows and the steps that cross a boundary: above 0 is "
        "the right way. "
    )
    about += "Guided arrows may just repeat the guide." if is_guided else "Training saw no labels."
    return Section("Known transitions", [about], shown.map(_as_text))


def _as_text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return "not neighbours" if np.isnan(value) else f"{value:.2f}"


def _portraits(model: VELOVI, cells: AnnData, permutation: pd.DataFrame, seed: int) -> Section:
    top = permutation.groupby("gene")["score"].max().nlargest(_PORTRAITS).index
    rows, columns = (
        sample_rows(cells.n_obs, seed, _PORTRAIT_CELLS),
        cells.var_names.get_indexer(top),
    )
    moments = np.stack([cells.layers[name][np.ix_(rows, columns)] for name in ("Mu", "Ms")], 1)
    curves = model.module.phase_curves(_CURVE_POINTS)[..., model.genes.get_indexer(top)]
    time = cells.obs["latent_time"].to_numpy()[rows]
    figure = phase_portraits(gene_symbols(cells.var)[top].tolist(), moments.T, curves.T, time)
    about = (
        "The genes with the highest permutation scores, each scaled from 0 to 1. Cells should move "
        "up along the solid curve, and return along the dashed one."
    )
    return Section("Phase portraits", [about], figures=[figure])
