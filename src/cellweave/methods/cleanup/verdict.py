"""What the clusters and the filter are worth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cellweave.core.errors import listing
from cellweave.data.columns import UNLABELLED
from cellweave.data.record import Arrays
from cellweave.methods.cleanup.cleaning import UNSURE
from cellweave.methods.cleanup.splitting import LEAST_SPLIT
from cellweave.report.verdict import Grade, Verdict, worst

_HEAVY_LOSS, _HEAVY_DAMAGE = 0.2, 0.3
_GUTTED = 0.5
_NEARLY_ALL = 0.9
GROUPS = {"clusters": "Cluster", "batches": "Batch", "labels": "Label"}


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
    summary["dropped"] = {
        str(k): int(n) for k, n in pd.Series(cells["reason"][~kept]).value_counts().items()
    }
    # Damage and doublets are not dropped for their clusters' sake.
    labelled = (cells["labels"] != UNLABELLED) & (kept | (cells["reason"] == UNSURE))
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
    if dropped:
        detail = (
            f"{detail[:-1]} ({'; '.join(f'{k} {n:,}' for k, n in summary['dropped'].items())})."
        )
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
    for key, title in GROUPS.items():
        shares = pd.Series(cells["kept"]).groupby(cells[key]).mean()
        if len(gutted := shares.index[(shares < _GUTTED) & (shares.index != UNLABELLED)]):
            advice = (
                f"{title} {listing(gutted, 4)} lost most of its cells. They may be doublets, or "
                "a real state between two types: look at them before you use the filter."
            )
            headline, group = "The filter removes most of a group.", f"{title.lower()} {gutted[0]}"
            return Verdict("care", headline, f"{detail} {advice}", group)
    unsure = summary["dropped"].get(UNSURE, 0)
    lost = pd.Series(~cells["kept"] & (cells["reason"] != UNSURE))
    lost = lost.groupby(cells.get("samples", cells["batches"])).mean()
    if lost.max() > _HEAVY_DAMAGE:
        advice = f"{lost.max():.0%} of {lost.idxmax()!r} is damaged cells or doublets."
        return Verdict("care", "A sample is poor.", f"{detail} {advice}", f"sample {lost.idxmax()}")
    if unsure > _HEAVY_LOSS * summary["cells"]:
        advice = "The cells may form a continuum. Use fewer clusters, or keep all the cells."
        return Verdict("care", "Many cells lie between clusters.", f"{detail} {advice}")
    if comparable and kept_odd > 0 and dropped_odd <= kept_odd:
        return Verdict("care", "This did not help: the clusters are no purer by label.", detail)
    return Verdict("good", f"The {summary['clusters']} clusters are cleaned.", detail)
