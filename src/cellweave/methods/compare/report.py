"""The report of ``compare``."""

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from cellweave.methods.compare.comparison import Comparison
from cellweave.methods.compare.verdict import tests_of
from cellweave.report.figures import GREY, PALETTE, group_styles, named_ticks, panels, plain, short
from cellweave.report.page import Section

_VOLCANO_POINTS, _MOST_VOLCANOES = 1200, 60
_TOP_ROWS = 5
_HOVER = "%{hovertext}<extra></extra>"


def sections(found: Comparison, notes: list[str], fdr: float) -> list[Section]:
    tests, kind = tests_of(found)
    name, change = ("symbol", "log2_fold_change") if kind == "genes" else ("event", "delta_psi")
    about = "Principal components of the samples' profiles. A swapped sample lies among the others."
    result = [Section("Samples", [*notes, about], figures=[_samples(found.samples)])]
    if found.abundance["p_value"].notna().any():
        about = "Shares sum to one, so each change is against the groups that hold steady."
        shown = ["group", "condition", "share_control", "share", "log2_fold_change", "fdr"]
        result.append(
            Section("Abundance", [about], _table(found.abundance[shown]), [_shares(found)])
        )
    made = tests.dropna(subset="p_value")
    if made.empty:
        return result
    parts = list(made.groupby(["group", "condition"], sort=False))[:_MOST_VOLCANOES]
    figures = [
        _volcano(" in ".join(map(short, key)), part, name, change, fdr) for key, part in parts
    ]
    top = (
        made[made["fdr"] < fdr]
        .sort_values("p_value")
        .groupby(["group", "condition"])
        .head(_TOP_ROWS)
    )
    shown = ["group", "condition", name, change, "fdr", "samples", "samples_control"]
    table = (
        _table(top.sort_values(["group", "condition"], kind="stable")[shown]) if len(top) else None
    )
    about = f"Coloured points pass the FDR. {kind}.csv has every test, and why any was not made."
    result.append(Section(f"Changes in {kind}", [about], table, figures, columns=2))
    unit = "Counts per million" if kind == "genes" else "PSI"
    about = "Choose from the strongest of each group. Lines join paired samples."
    result.append(Section("By sample", [about], figures=[_by_sample(found, unit)]))
    if len(found.gene_sets):
        top = found.gene_sets[found.gene_sets["fdr"] < fdr].groupby("group").head(_TOP_ROWS)
        about = (
            f"{(found.gene_sets['fdr'] < fdr).sum():,} sets pass the FDR; gene_sets.csv has all."
        )
        result.append(
            Section("Gene sets", [about], _table(top.drop(columns="p_value")) if len(top) else None)
        )
    return result


def _table(table: pd.DataFrame) -> pd.DataFrame:
    numbers = table.select_dtypes("floating").map(lambda v: "" if np.isnan(v) else f"{v:.2g}")
    titles = {"fdr": "FDR", "delta_psi": "ΔPSI"}
    return table.assign(**numbers).rename(
        columns=lambda n: titles.get(n, n.replace("_", " ").capitalize())
    )


def _samples(samples: pd.DataFrame) -> go.Figure:
    figure = panels([""], height=440)
    styles = group_styles(samples["condition"])
    for number, (condition, own) in enumerate(samples.groupby("condition", sort=False)):
        figure.add_scatter(
            x=own["pc1"],
            y=own["pc2"],
            mode="markers+text",
            text=own["sample"].map(short).where((own["doubt"] != "") | (len(samples) <= 24), ""),
            textposition="bottom center" if number % 2 else "top center",
            cliponaxis=False,
            hovertext=own["sample"].map(plain),
            hovertemplate=_HOVER,
            marker=styles[condition] | {"size": 10},
            name=short(condition),
        )
    return figure.update_layout(xaxis_title="PC 1", yaxis_title="PC 2")


def _shares(found: Comparison) -> go.Figure:
    table = found.cells.merge(found.samples[["sample", "condition"]], on="sample")
    table["share"] = table["cells"] / table.groupby("sample")["cells"].transform("sum")
    table["place"], groups = pd.factorize(table["group"])
    figure, styles = panels([""], height=400), group_styles(table["condition"])
    for condition, own in table.groupby("condition", sort=False):
        figure.add_box(
            x=own["place"],
            y=own["share"],
            boxpoints="all",
            pointpos=0,
            hoveron="points",
            hovertext=own["sample"].map(plain),
            hovertemplate=_HOVER,
            marker_color=styles[condition]["color"],
            fillcolor="rgba(0, 0, 0, 0)",
            name=short(condition),
        )
    figure.update_xaxes(named_ticks(groups.to_numpy()))
    return figure.update_layout(
        boxmode="group", yaxis={"title": "Share of a sample", "tickformat": ".0%"}
    )


def _volcano(title: str, tests: pd.DataFrame, name: str, change: str, fdr: float) -> go.Figure:
    tests = tests.sort_values("p_value")
    # The strongest, and an even draw of the rest.
    rest = tests[_VOLCANO_POINTS // 2 :]
    tests = pd.concat(
        [tests[: _VOLCANO_POINTS // 2], rest[:: 2 * len(rest) // _VOLCANO_POINTS + 1]]
    )
    is_found, figure = (tests["fdr"] < fdr).to_numpy(), panels([title], height=340)
    figure.add_scatter(
        x=tests[change].round(3),
        y=-np.log10(tests["p_value"].clip(lower=1e-300)).round(2),
        mode="markers+text",
        text=tests[name].map(short).where(is_found & ~np.sign(tests[change]).duplicated(), ""),
        textposition="top center",
        cliponaxis=False,
        hovertext=tests[name].map(plain),
        hovertemplate=_HOVER,
        marker={"size": 5, "color": np.where(is_found, PALETTE[5], GREY)},
    )
    across = "ΔPSI" if change == "delta_psi" else "log2 fold change"
    return figure.update_layout(showlegend=False, xaxis_title=across, yaxis_title="-log10 p")


def _by_sample(found: Comparison, unit: str) -> go.Figure:
    table = found.by_sample.merge(found.samples, on="sample")
    conditions = pd.Index(found.samples["condition"].unique())
    conditions = conditions[
        np.argsort(conditions.isin(found.abundance["condition"]), kind="stable")
    ]
    table["place"] = conditions.get_indexer(table["condition"])
    table["line"] = pd.factorize(table["pair" if table["pair"].all() else "sample"])[0]
    # A point without a value ends each pair's line.
    gaps = table.drop_duplicates(["group", "name", "line"]).assign(
        place=len(conditions), value=np.nan
    )
    table = pd.concat([table, gaps]).assign(hovertext=lambda rows: rows["sample"].map(plain))
    views = {}
    for (group, name), own in table.groupby(["group", "name"], sort=False):
        shown = own.sort_values(["line", "place"]).rename(columns={"place": "x", "value": "y"})
        views[f"{short(name)} in {short(group)}"] = (
            shown[["x", "y", "hovertext"]].round(3).to_dict("list")
        )
    figure = panels([""], height=380)
    style = {
        "line": {"color": GREY},
        "marker": {"size": 9, "color": PALETTE[0]},
        "hovertemplate": _HOVER,
    }
    figure.add_scatter(mode="lines+markers", **style, **next(iter(views.values())))
    buttons = [
        {"label": label, "method": "restyle", "args": [{key: [v] for key, v in view.items()}]}
        for label, view in views.items()
    ]
    figure.update_xaxes(named_ticks(conditions.to_numpy()), range=[-0.5, len(conditions) - 0.5])
    menu = {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.15}
    return figure.update_layout(showlegend=False, updatemenus=[menu], yaxis_title=unit)
