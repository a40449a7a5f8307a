"""The quality report of ``preprocess``."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from plotly import graph_objects as go

from cellweave.core.errors import listing
from cellweave.data.record import batches_of, notes_of, selected_genes
from cellweave.report.figures import GREY, PALETTE, group_styles, panels, plain
from cellweave.report.page import Section, render_page
from cellweave.report.verdict import Verdict, worst

_QUALITY = {
    "qc_counts": "Counts per cell",
    "qc_genes": "Genes per cell",
    "qc_mito_fraction": "Mitochondrial share",
}
_BOX = {0.01: "lowerfence", 0.25: "q1", 0.5: "median", 0.75: "q3", 0.99: "upperfence"}
_SMALL_BATCH = 20
_HEAVY_LOSS = 0.2


def summarise(cells: AnnData, query: AnnData, dropped_cells: pd.DataFrame) -> dict[str, Any]:
    return {
        "cells": cells.n_obs,
        "query_cells": query.n_obs,
        "dropped_cells": len(dropped_cells),
        "batches": len(np.unique(batches_of(cells))),
        "features": cells.n_vars,
        "selected_genes": len(selected_genes(cells)),
        "markers": len(selected_genes(cells, "is_marker")),
        "median_counts": float(cells.obs["qc_counts"].median()),
        "median_genes": float(cells.obs["qc_genes"].median()),
    }


def render(
    cells: AnnData,
    dropped_cells: pd.DataFrame,
    dropped_genes: pd.DataFrame,
    verdict: Verdict,
    source: str | None,
) -> str:
    by_batch = cells.obs[list(_QUALITY)].groupby(batches_of(cells))
    batches = pd.DataFrame(
        {
            "Cells kept": by_batch.size(),
            "Cells dropped": dropped_cells["batch"].value_counts(),
            "Median counts": by_batch["qc_counts"].median(),
            "Median genes": by_batch["qc_genes"].median(),
        }
    )
    batches = batches.fillna(0).round().astype(int).rename_axis("Batch")
    reasons = pd.concat(
        {"cells": dropped_cells["reason"], "genes": dropped_genes["reason"]}, names=["What"]
    )
    sections = [
        Section("What was found", notes_of(cells)),
        Section(
            "Quality by batch",
            ["Boxes span the kept cells' quartiles; whiskers, the 1st to 99th percentile."],
            batches.reset_index(),
            [_quality_boxes(by_batch)],
        ),
        Section(
            "Genes",
            ["Variability is measured within each batch, so batch effects select no gene."],
            figures=[_gene_scatter(cells.var)],
        ),
        Section(
            "Left out",
            ["dropped_cells.csv and dropped_genes.csv name each. cells.h5ad keeps every gene."],
            reasons.rename("Reason").groupby("What").value_counts().reset_index(name="Number"),
        ),
    ]
    return render_page("preprocess", source, verdict, sections)


def judge(cells: AnnData, dropped_cells: pd.DataFrame, summary: dict[str, Any]) -> Verdict:
    headline = f"{summary['cells']:,} cells and {summary['selected_genes']:,} genes are ready."
    detail = f"Cells dropped: {summary['dropped_cells']:,}."
    if summary["query_cells"]:
        detail += f" {summary['query_cells']:,} are set aside in query.h5ad."
    findings = [Verdict("good", headline, detail)]
    sizes = pd.Series(batches_of(cells)).value_counts(ascending=True)
    dropped = dropped_cells["batch"].value_counts()
    losses = (dropped / sizes.reindex(dropped.index, fill_value=0)).sort_values(ascending=False)
    if len(heavy := losses.index[losses > _HEAVY_LOSS]):
        advice = f"That is a large share of batch {listing(heavy, 4)}: check the filters."
        findings = [Verdict("care", headline, f"{detail} {advice}", f"batch {heavy[0]}")]
    if len(small := sizes.index[sizes < _SMALL_BATCH]):
        advice = (
            f"{len(small)} batch(es) have fewer than {_SMALL_BATCH} cells, too few to estimate a "
            f"batch effect well: {listing(small, 4)}."
        )
        findings.append(Verdict("care", headline, advice, f"batch {small[0]}"))
    return worst(findings)


def _quality_boxes(by_batch: Any) -> go.Figure:
    measured = {name: title for name, title in _QUALITY.items() if by_batch[name].max().any()}
    figure = panels(list(measured.values()), height=340)
    styles = group_styles(by_batch.size().index)
    for column, name in enumerate(measured, start=1):
        levels = by_batch[name].quantile(list(_BOX)).unstack().rename(columns=_BOX)
        for colour, boxes in levels.groupby(lambda batch: styles[batch]["color"]):
            names = [plain(batch) for batch in boxes.index]
            box = go.Box(x=names, marker_color=colour, name="", **boxes.to_dict("list"))
            figure.add_trace(box, row=1, col=column)
    order = [plain(batch) for batch in styles if batch in by_batch.indices]
    figure.update_xaxes(type="category", categoryarray=order).update_yaxes(rangemode="tozero")
    return figure.update_layout(showlegend=False)


def _gene_scatter(var: pd.DataFrame) -> go.Figure:
    figure = panels([""], height=420)
    var = var[var["variability"].notna()]
    for name, shown, colour in [
        ("left out", ~var["highly_variable"], GREY),
        ("variable", var["highly_variable"] & ~var["is_marker"], PALETTE[0]),
        ("marker", var["is_marker"], PALETTE[1]),
    ]:
        genes = var[shown].sample(min(shown.sum(), 3000), random_state=0)
        figure.add_scatter(
            x=genes["qc_cells"],
            y=genes["variability"],
            text=[plain(gene) for gene in genes.index],
            name=f"{name} ({shown.sum():,})",
            mode="markers",
            marker={"color": colour, "size": 4},
            hoverinfo="text",
        )
    figure.update_xaxes(title="cells with a count", type="log", dtick=1)
    return figure.update_yaxes(title="variability")
