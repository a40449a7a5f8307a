"""The report of ``cleanup``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cellweave.core.errors import listing
from cellweave.data.columns import UNLABELLED
from cellweave.data.record import Arrays
from cellweave.graph.maps import sample_rows
from cellweave.methods.cleanup.splitting import LEAST_SPLIT
from cellweave.report.figures import maps_by_group, maps_by_value, with_names
from cellweave.report.page import Section
from cellweave.report.verdict import Grade, Verdict, worst

_SHOWN_CELLS = 6000
_SHOWN_MARKERS = 8
_HEAVY_LOSS = 0.2
_GUTTED = 0.5
_NEARLY_ALL = 0.9
_GROUPS = {"clusters": "Cluster", "batches": "Batch", "labels": "Label"}


def summarise(cells: Arrays, *, by_labels: bool) -> dict[str, Any]:
    kept = cells["kept"]
    summary: dict[str, Any] = {
        "cells": len(kept),
        "kept": int(kept.sum()),
        "kept_share": float(kept.mean()),
        "clusters": len(np.unique(cells["clusters"])),
        "mean_confidence": float(cells["confidence"].mean()),
    }
    if "coarse_clusters" in cells:
        summary |= {key: len(np.unique(cells[key])) for key in ("coarse_clusters", "fine_clusters")}
        spanning = summary["fine_clusters"] > 1 and (cells["coarse_clusters"] == "0").mean()
        summary["continuum"] = bool(spanning >= _NEARLY_ALL)
    summary["by_labels"] = by_labels
    labelled = cells["labels"] != UNLABELLED
    if labelled.any() and not by_labels:
        odd = disagrees(cells["labels"][labelled], cells["clusters"][labelled])
        summary["label_disagreement"] = {
            name: float(odd[chosen].mean()) if chosen.any() else None
            for name, chosen in [("kept", kept[labelled]), ("dropped", ~kept[labelled])]
        }
    return summary


def disagrees(labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Whether each cell's label is other than its cluster's commonest."""
    return pd.crosstab(clusters, labels).idxmax(axis=1)[clusters].to_numpy() != labels


def judge(cells: Arrays, summary: dict[str, Any]) -> Verdict:
    findings = [_judge_filter(cells, summary)]
    return worst(
        findings if summary["by_labels"] else [*_judge_clusters(cells, summary), *findings]
    )


def _judge_clusters(cells: Arrays, summary: dict[str, Any]) -> Iterator[Verdict]:
    if "supported" not in cells:
        advice = "There are no gene counts to test them on, and Leiden finds clusters in noise too."
        yield Verdict("care", "The clusters are not tested.", advice)
    elif len(weak := pd.unique(cells["clusters"][~cells["supported"]])):
        advice = (
            f"Held-out genes do not tell cluster {listing(weak, 6)} from a neighbour. Leave "
            "cleanup.resolution unset, and the evidence chooses the clusters."
        )
        grade: Grade = "care" if cells["supported"].any() else "bad"
        yield Verdict(grade, "Some clusters may be noise.", advice, f"cluster {weak[0]}")
    elif summary.get("continuum"):
        advice = "No gap parts them. Clusters are stretches of it, and their borders are arbitrary."
        yield Verdict("care", "The cells form a continuum, not distinct types.", advice)
    elif "fine_clusters" in cells and summary["cells"] < LEAST_SPLIT:
        yield Verdict("care", "There are too few cells to test a split.", "")
    elif summary["clusters"] == 1:
        yield Verdict("good", "The cells are one population.", "No split of them holds.")


def _judge_filter(cells: Arrays, summary: dict[str, Any]) -> Verdict:
    dropped = summary["cells"] - summary["kept"]
    detail = f"{summary['kept']:,} of {summary['cells']:,} cells are kept, and {dropped:,} dropped."
    if not dropped:
        return Verdict(
            "good", f"All cells sit well in their {summary['clusters']} clusters.", detail
        )
    kept_odd, dropped_odd = (
        summary.get("label_disagreement", {}).get(k) for k in ("kept", "dropped")
    )
    if comparable := None not in (kept_odd, dropped_odd):
        detail += (
            f" {dropped_odd:.0%} of the dropped cells disagree with their cluster's main label, "
            f"against {kept_odd:.0%} of the kept."
        )
    for key, title in _GROUPS.items():
        shares = pd.Series(cells["kept"]).groupby(cells[key]).mean()
        if len(gutted := shares.index[(shares < _GUTTED) & (shares.index != UNLABELLED)]):
            advice = (
                f"{title} {listing(gutted, 4)} lost most of its cells. They may be doublets, or "
                "a real state between two types: look at them before you use the filter."
            )
            headline, group = "The filter removes most of a group.", f"{title.lower()} {gutted[0]}"
            return Verdict("care", headline, f"{detail} {advice}", group)
    if dropped > _HEAVY_LOSS * summary["cells"]:
        advice = "The cells may form a continuum. Use fewer clusters, or keep all the cells."
        return Verdict("care", "Many cells lie between clusters.", f"{detail} {advice}")
    if comparable and kept_odd > 0 and dropped_odd <= kept_odd:
        return Verdict("care", "This did not help: the clusters are no purer by label.", detail)
    return Verdict("good", f"The {summary['clusters']} clusters are cleaned.", detail)


def sections(cells: Arrays, markers: pd.DataFrame, seed: int, *, plots: bool) -> list[Section]:
    groups = {key: title for key, title in _GROUPS.items() if (cells[key] != UNLABELLED).any()}
    best = markers.groupby("cluster")["symbol"].agg(lambda s: ", ".join(s[:_SHOWN_MARKERS]))
    clusters = _losses(cells, "clusters")
    clusters["Marker genes"] = [best.get(name, "") for name in clusters["Cluster"]]
    about = (
        "Markers are ranked among kept cells, against every other cluster; markers.csv has more."
    )
    paragraphs = [about] if len(markers) else []
    if "coarse_clusters" in cells:
        family = pd.Series(cells["coarse_clusters"]).groupby(cells["clusters"]).first()
        clusters["Continuous with"] = [
            ", ".join(sorted(family.index[family == family[name]].drop(name), key=int))
            for name in clusters["Cluster"]
        ]
        n_coarse, n_fine = (len(set(cells[f"{level}_clusters"])) for level in ("coarse", "fine"))
        paragraphs.append(
            "Every border holds on held-out genes. Where no gap parts two clusters, they are "
            f"stretches of one continuum. The column coarse_clusters joins those, into {n_coarse}; "
            f"fine_clusters keeps every split that holds, however faint, and has {n_fine}."
        )
    result = [
        Section("Clusters", paragraphs, clusters),
        *(
            Section(f"What each {title.lower()} lost", table=_losses(cells, key))
            for key, title in groups.items()
            if key != "clusters"
        ),
    ]
    if plots:
        rows = sample_rows(len(cells["kept"]), seed, _SHOWN_CELLS)
        points = cells["tsne"][rows].astype(np.float32)
        kept = cells["kept"][rows, None]
        maps = {"All cells": points, "Kept cells": np.where(kept, points, np.nan)}
        figures = []
        for key, title in groups.items():
            figure = maps_by_group(maps, cells[key][rows], title, cells[key])
            figures.append(figure if key == "batches" else with_names(figure))
        # A few missing dots cannot be seen among the kept cells.
        maps = {"All cells": points, "Dropped cells": np.where(kept, np.nan, points)}
        figures.insert(1, maps_by_value(maps, cells["confidence"][rows]))
        for figure in figures:
            figure.update_layout(xaxis2_matches="x", yaxis2_matches="y")
        about = f"t-SNE of {len(rows):,} cells. Distances between its groups mean little."
        result.insert(1, Section("Maps", [about], figures=figures))
    return result


def _losses(cells: Arrays, key: str) -> pd.DataFrame:
    kept = pd.Series(cells["kept"]).groupby(cells[key])
    table = pd.DataFrame(
        {
            "Cells": kept.size(),
            "Dropped": kept.size() - kept.sum(),
            "Share dropped": (1 - kept.mean()).map("{:.1%}".format),
            "Mean confidence": pd.Series(cells["confidence"]).groupby(cells[key]).mean().round(2),
        }
    )
    table = table.sort_values("Cells", ascending=False, kind="stable")
    return table.rename(index={UNLABELLED: "unlabelled"}).rename_axis(_GROUPS[key]).reset_index()
