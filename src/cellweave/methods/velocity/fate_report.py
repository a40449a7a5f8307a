"""The report's sections on fates."""

import numpy as np
import pandas as pd
from anndata import AnnData
from plotly import graph_objects as go

from cellweave.core.errors import listing
from cellweave.methods.velocity.fates import ENDS, PROBABILITIES, STARTS
from cellweave.methods.velocity.moment_table import dense
from cellweave.report.figures import group_styles, maps_by_value, panels, plain
from cellweave.report.page import Section

_LISTED_GENES, _DRAWN_GENES = 6, 3
_POINTS, _BANDWIDTH = 40, 0.05


def fate_sections(sample: AnnData, drivers: pd.DataFrame) -> list[Section]:
    """``sample`` holds ``Ms``, and keeps the categories of all the cells' states."""
    if drivers.empty:
        return []
    fates, probabilities = sample.obs[ENDS].cat.categories, sample.obsm[PROBABILITIES]
    top = drivers.groupby("fate").head(_LISTED_GENES).groupby("fate")["symbol"].agg(", ".join)
    shares = [f"{share:.0%}" for share in probabilities.mean(0)]
    table = pd.DataFrame(
        {"End state": fates, "Mean probability": shares, "Genes": top[fates].to_numpy()}
    )
    points = dense(sample.obsm[sample.uns["velocity_params"]["map"]])[:, :2]
    maps = [
        maps_by_value({plain(fate): points}, values, "Probability")
        for fate, values in zip(fates, probabilities.T, strict=True)
    ]
    about = (
        f"CellRank follows the arrows from {listing(sample.obs[STARTS].cat.categories)} "
        "to the states in which cells stay. Fates are only as good as the arrows on the way."
    )
    trends = (
        "The genes that correlate best with each fate, along latent time, with cells weighted by "
        "their chance of each fate. A correlation shows no cause."
    )
    return [
        Section("Fates", [about], table, maps, columns=2),
        Section("Gene trends", [trends], figures=[_trends(sample, drivers)]),
    ]


def _trends(sample: AnnData, drivers: pd.DataFrame) -> go.Figure:
    fates, time = sample.obs[ENDS].cat.categories, sample.obs["latent_time"].to_numpy()
    genes = drivers.groupby("fate").head(_DRAWN_GENES)
    titles = [plain(f"{row.symbol} ({row.fate})") for row in genes.itertuples()]
    levels = sample.layers["Ms"][:, sample.var_names.get_indexer(genes["gene"])]
    figure, styles = panels(titles, height=240, columns=_DRAWN_GENES), group_styles(fates)
    for fate, chances in zip(fates, sample.obsm[PROBABILITIES].T, strict=True):
        last = np.quantile(time, 0.99, weights=np.square(chances), method="inverted_cdf")
        grid = np.linspace(0, last, _POINTS)
        weights = chances * np.exp(-0.5 * np.square((grid[:, None] - time) / _BANDWIDTH)) + 1e-30
        curves = weights @ levels / weights.sum(1, keepdims=True)
        line = {"name": plain(fate), "legendgroup": fate, "line_color": styles[fate]["color"]}
        for number, curve in enumerate(curves.T):
            place = {"row": number // _DRAWN_GENES + 1, "col": number % _DRAWN_GENES + 1}
            figure.add_scatter(
                x=grid, y=curve, mode="lines", showlegend=not number, **line, **place
            )
    figure.update_xaxes(title="latent time", row=len(fates))
    return figure.update_yaxes(title="spliced", col=1)
