"""The maps and the dot plot of ``cleanup``."""

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from cellweave.data.record import Arrays
from cellweave.report.figures import maps_by_group, maps_by_value, named_ticks, panels, with_names


def maps(cells: Arrays, rows: np.ndarray, groups: dict[str, str]) -> list[go.Figure]:
    """``groups`` gives a title to each array to colour by."""
    points, kept = cells["umap"][rows].astype(np.float32), cells["kept"][rows, None]
    both = {"All cells": points, "Kept cells": np.where(kept, points, np.nan)}
    figures = []
    for key, title in groups.items():
        figure = maps_by_group(both, cells[key][rows], title, cells[key])
        figures.append(figure if key == "batches" else with_names(figure))
    # A few missing dots cannot be seen among the kept cells.
    both = {"All cells": points, "Dropped cells": np.where(kept, np.nan, points)}
    figures.insert(1, maps_by_value(both, cells["confidence"][rows]))
    return [figure.update_layout(xaxis2_matches="x", yaxis2_matches="y") for figure in figures]


def dot_plot(dots: pd.DataFrame, titles: pd.Series) -> go.Figure:
    """``dots`` has a row for each cluster and gene. Genes run down the page, which has room."""
    x, clusters = pd.factorize(dots["cluster"])
    y, symbols = pd.factorize(dots["symbol"])
    scaled = dots["level"] / dots.groupby("symbol")["level"].transform("max")
    marker = {"size": 15 * dots["detected"] ** 0.5, "color": scaled, "colorscale": "Blues"}
    marker |= {"colorbar": {"title": "Level", "lenmode": "pixels", "len": 200}}
    marker |= {"line": {"width": 0.5, "color": "grey"}}
    hover = "%{y} in %{x}: %{customdata:.0%} of cells<extra></extra>"
    figure = panels([""], height=240 + 18 * len(symbols))
    figure.add_scatter(
        x=x, y=y, mode="markers", marker=marker, customdata=dots["detected"], hovertemplate=hover
    )
    figure.update_xaxes(named_ticks(titles[clusters].to_numpy()), side="top", tickangle=-50)
    figure.update_yaxes(named_ticks(symbols.to_numpy()), range=[len(symbols), -1], showgrid=True)
    return figure.update_layout(showlegend=False)
