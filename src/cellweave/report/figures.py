"""Figures that several reports share."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from plotly import graph_objects as go
from plotly.subplots import make_subplots

# Okabe and Ito's colours, then Paul Tol's muted ones: both are made for colour-blind readers.
PALETTE = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#aa4499", "#117733"),
]
GREY = "#c4c9d0"
_SYMBOLS = ["circle", "diamond", "cross", "square", "x"]


def plain(text: str) -> str:
    """Users' text, which Plotly would otherwise read as markup."""
    return escape(text, quote=False)


def panels(titles: list[str], height: int, columns: int | None = None) -> go.Figure:
    columns = columns or len(titles)
    rows = -(-len(titles) // columns)
    figure = make_subplots(rows, columns, subplot_titles=titles, horizontal_spacing=0.06)
    return figure.update_layout(
        height=height * rows,
        template="simple_white",
        margin={"l": 50, "r": 10, "t": 50, "b": 40},
        font={"family": "system-ui, sans-serif", "size": 13},
        legend={"itemsizing": "constant", "tracegroupgap": 0},
    )


def maps_by_group(maps: dict[str, np.ndarray], groups: np.ndarray, legend: str) -> go.Figure:
    """Maps of the same cells side by side, with one colour and legend entry for each group."""
    figure = panels(list(maps), height=480)
    names = sorted(np.unique(groups), key=lambda name: name.zfill(9) if name.isdigit() else name)
    for number, name in enumerate(names):
        marker = {
            "color": PALETTE[number % len(PALETTE)] if name else GREY,
            "symbol": _SYMBOLS[number // len(PALETTE) % len(_SYMBOLS)],
            "size": 4 if len(groups) > 800 else 6,
            "opacity": 0.7,
        }
        for column, points in enumerate(maps.values(), start=1):
            x, y = points[groups == name].astype(np.float32).T
            trace = go.Scatter(
                x=x,
                y=y,
                mode="markers",
                marker=marker,
                name=plain(name or "unlabelled"),
                legendgroup=str(number),
                showlegend=column == 1,
                hoverinfo="name",
                hoverlabel={"namelength": -1},
            )
            figure.add_trace(trace, row=1, col=column)
    return _as_map(figure.update_layout(legend_title=legend))


def maps_by_value(
    maps: dict[str, np.ndarray], values: np.ndarray, title: str = "Confidence", top: float = 1
) -> go.Figure:
    """Maps of the same cells side by side, coloured from 0 to ``top``, the lowest drawn last."""
    figure = panels(list(maps), height=480)
    order = np.argsort(-values)
    marker = {"color": values[order].astype(np.float32), "coloraxis": "coloraxis", "size": 4}
    for column, points in enumerate(maps.values(), start=1):
        x, y = points[order].T
        hover = "%{marker.color:.2f}<extra></extra>"
        figure.add_scatter(
            x=x, y=y, mode="markers", marker=marker, hovertemplate=hover, row=1, col=column
        )
    scale = {"colorscale": "Viridis", "cmin": 0, "cmax": top, "colorbar_title": title}
    return _as_map(figure.update_layout(showlegend=False, coloraxis=scale))


def _as_map(figure: go.Figure) -> go.Figure:
    hidden = {"showticklabels": False, "ticks": "", "mirror": True, "linecolor": GREY}
    figure.update_layout(margin={"l": 10, "r": 190})
    return figure.update_xaxes(hidden).update_yaxes(hidden)


def named_ticks(names: np.ndarray) -> dict[str, Any]:
    """An axis that shows users' names at 0, 1, 2 and so on, even if they look like numbers."""
    return {"tickvals": list(range(len(names))), "ticktext": [plain(name) for name in names]}


def training_curves(history: pd.DataFrame, terms: dict[str, str]) -> go.Figure:
    """One panel for each of the ``terms`` (column name to title) that ``history`` holds."""
    terms = {term: title for term, title in terms.items() if f"train_{term}" in history}
    figure = panels(list(terms.values()), height=260, columns=3)
    for number, term in enumerate(terms):
        for cells, name, colour in zip(
            ("train", "validation"), ("training cells", "held-out cells"), PALETTE, strict=False
        ):
            if f"{cells}_{term}" in history:
                trace = go.Scatter(
                    x=history["step"],
                    y=history[f"{cells}_{term}"],
                    mode="lines" if len(history) > 1 else "markers",
                    line={"color": colour},
                    name=name,
                    legendgroup=name,
                    showlegend=number == 0,
                )
                figure.add_trace(trace, row=number // 3 + 1, col=number % 3 + 1)
    return figure.update_xaxes(title="step", title_standoff=4)
