"""The report of ``cleanup``."""

import pandas as pd

from cellweave.data.columns import UNKNOWN, UNLABELLED, in_natural_order, sample_of_groups
from cellweave.data.record import Arrays
from cellweave.methods.cleanup.figures import dot_plot, maps
from cellweave.methods.cleanup.markers import significant
from cellweave.methods.cleanup.verdict import GROUPS
from cellweave.report.page import Section

_SHOWN_CELLS = 6000
_SHOWN_MARKERS = 6


def sections(
    cells: Arrays,
    markers: pd.DataFrame,
    dots: pd.DataFrame,
    names: pd.DataFrame,
    seed: int,
    *,
    plots: bool,
) -> list[Section]:
    groups = {key: title for key, title in GROUPS.items() if (cells[key] != UNLABELLED).any()}
    names = names.set_index("cluster")
    titles = (names.index + " " + names["name"]).where(names["name"] != UNKNOWN, names.index)
    result = [_clusters(cells, markers, names)]
    if plots:
        rows = sample_of_groups(cells["clusters"], seed, _SHOWN_CELLS, 30)
        about = f"UMAP of {len(rows):,} cells. Distances between its groups mean little."
        titled = cells | {"clusters": titles[cells["clusters"]].to_numpy(str)}
        result.append(Section("Maps", [about], figures=maps(titled, rows, groups)))
    if plots and len(dots):
        about = (
            "A dot's area is the share of kept cells that show the gene, and its colour their mean "
            "level against the highest cluster's. markers.csv has more, with tests."
        )
        result.append(Section("Markers", [about], figures=[dot_plot(dots, titles)]))
    return result + [
        Section(f"What each {title.lower()} lost", table=_losses(cells, key))
        for key, title in groups.items()
    ]


def _clusters(cells: Arrays, markers: pd.DataFrame, names: pd.DataFrame) -> Section:
    best = significant(markers).groupby("cluster")["symbol"]
    table = pd.DataFrame(
        {
            "Kept cells": pd.Series(cells["kept"]).groupby(cells["clusters"]).sum(),
            "Suggested name": names["name"],
            "Evidence": names["evidence"],
            "Marker genes": best.agg(lambda symbols: ", ".join(symbols[:_SHOWN_MARKERS])),
        },
        names.index.rename("Cluster"),
    ).fillna("")
    paragraphs = [
        "Names are suggestions. Unless you gave a reference or type_markers, they come from a "
        "small, model-written panel. To correct them, edit names.csv or use explore.html."
    ]
    if "coarse_clusters" in cells:
        family = pd.Series(cells["coarse_clusters"]).groupby(cells["clusters"]).first()
        table["Continuous with"] = [
            ", ".join(in_natural_order(family.index[family == family[name]].drop(name)))
            for name in table.index
        ]
        n_coarse, n_fine = (len(set(cells[f"{level}_clusters"])) for level in ("coarse", "fine"))
        paragraphs.append(
            "Every border holds on held-out genes. Where no gap parts two clusters, they are "
            f"stretches of one continuum. The column coarse_clusters joins those, into {n_coarse}; "
            f"fine_clusters keeps every split that holds, however faint, and has {n_fine}."
        )
    return Section("Clusters", paragraphs, table.reset_index())


def _losses(cells: Arrays, key: str) -> pd.DataFrame:
    reasons = pd.crosstab(cells[key], cells["reason"]).rename_axis(columns=None)
    sizes, reasons = reasons.sum(axis=1), reasons.drop(columns="", errors="ignore")
    table = reasons.rename(columns=str.capitalize)
    table.insert(0, "Share dropped", (reasons.sum(axis=1) / sizes).map("{:.1%}".format))
    table.insert(0, "Cells", sizes)
    table = table.loc[in_natural_order(table.index)].rename(index={UNLABELLED: "unlabelled"})
    return table.rename_axis(GROUPS[key]).reset_index()
