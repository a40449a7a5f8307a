"""Figures that several reports share."""

from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from plotly import graph_objects as go
from plotly.subplots import make_subplots
from scipy.spatial import KDTree

from cellweave.data.columns import in_natural_order

# Okabe and Ito's colours, then Paul Tol's muted ones: both are made for colour-blind readers.
PALETTE = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#aa4499", "#117733"),
]
GREY = "#c4c9d0"
INK = "#1c2430"
# Seven colours can be told apart. Each further seven also get another shape.
_DISTINCT = 7
_SYMBOLS = ["circle", "diamond", "cross", "square", "x", "triangle-up", "star"]
# Cells without a label, and those unlike any trained type, take no group's colour.
_NO_GROUP = {"": {"color": GREY}, "unknown": {"color": "#7a828c", "symbol": "x"}}
_UNLABELLED = "unlabelled"
_MOST_NAMED = 30
# Just above its cell, so that it does not hide a small group.
_NAME_STYLE = {
    "mode": "text",
    "textposition": "top center",
    "textfont": {"color": INK, "size": 12, "shadow": ", ".join(["0 0 3px white"] * 6)},
    "showlegend": False,
    "hoverinfo": "skip",
    "cliponaxis": False,
}
_LONGEST_NAME = 26


def plain(text: str) -> str:
    """Users' text, which Plotly would otherwise read as markup."""
    return escape(text, quote=False)


def short(name: str) -> str:
    """A long name loses its middle, since names often differ only at one end."""
    half = _LONGEST_NAME // 2
    return plain(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}")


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


def group_styles(groups: Iterable[str], known: Iterable[str] = ()) -> dict[str, dict[str, str]]:
    """A colour and shape for each name, in the legend's order.

    The ``known`` names come first, so they look the same whichever of them a figure shows.
    """
    names = dict.fromkeys(
        name for part in (known, groups) for name in in_natural_order(part) if name not in _NO_GROUP
    )
    return {
        name: {
            "color": PALETTE[number % len(PALETTE)],
            "symbol": _SYMBOLS[number // _DISTINCT % len(_SYMBOLS)],
        }
        for number, name in enumerate(names)
    } | _NO_GROUP


def maps_by_group(
    maps: dict[str, np.ndarray], groups: np.ndarray, legend: str, known: Iterable[str] = ()
) -> go.Figure:
    """Maps of the same cells side by side, with one colour and legend entry for each group.

    ``known`` holds the whole file's groups, or the reference's, where ``groups`` may lack some.
    """
    figure = panels(list(maps), height=480)
    for number, (name, style) in enumerate(group_styles(groups, known).items()):
        if not (members := groups == name).any():
            continue
        marker = {**style, "size": _dot_size(len(groups)), "opacity": 0.7}
        for column, points in enumerate(maps.values(), start=1):
            x, y = points[members].astype(np.float32).T
            trace = go.Scatter(
                x=x,
                y=y,
                mode="markers",
                marker=marker,
                name=short(name or _UNLABELLED),
                meta=plain(name or _UNLABELLED),
                legendgroup=str(number),
                showlegend=column == 1,
                hovertemplate="%{meta}<extra></extra>",
            )
            figure.add_trace(trace, row=1, col=column)
    return _as_map(figure.update_layout(legend_title=legend, showlegend=True))


def with_names(figure: go.Figure) -> go.Figure:
    """Write each group's name on its map, so that nobody has to match colours to read it."""
    groups = [t for t in figure.data if t.legendgroup and t.name not in (_UNLABELLED, *_NO_GROUP)]
    if len({trace.legendgroup for trace in groups}) > _MOST_NAMED:
        return figure
    names = []
    for axis in dict.fromkeys(trace.xaxis for trace in groups):
        traces = [trace for trace in groups if trace.xaxis == axis and np.isfinite(trace.x).any()]
        for trace, (x, y) in zip(traces, _name_places(traces), strict=True):
            if np.isfinite(x):
                # In its group's legend entry, so that it is hidden with the group.
                like = {key: trace[key] for key in ("xaxis", "yaxis", "legendgroup")}
                names.append(go.Scatter(x=[x], y=[y], text=[trace.name], **like, **_NAME_STYLE))
    return figure.add_traces(names)


def _name_places(traces: list[go.Scatter]) -> np.ndarray:
    """For each group, its most crowded cell that is clear of smaller groups' names, or NaN."""
    if not traces:
        return np.empty((0, 2))
    groups = [np.column_stack([trace.x, trace.y])[np.isfinite(trace.x)] for trace in traces]
    # About half of each name's width and height, on a map some 400 pixels across.
    halves = np.array([[0.01 * len(trace.name) + 0.005, 0.024] for trace in traces])
    halves *= np.ptp(np.vstack(groups), axis=0)
    places = np.full((len(groups), 2), np.nan)
    for number in np.argsort([len(points) for points in groups], kind="stable"):
        points = groups[number]
        sparseness = KDTree(points).query(points, [min(len(points) // 4 + 1, 100)])[0][:, 0]
        points = points[np.argsort(sparseness, kind="stable")]
        # A name on one of the group's strays would mislead.
        points = points[: 2 * len(points) // 3 + 1]
        overlaps = (abs(points[:, None] - places) < halves + halves[number]).all(2).any(1)
        if not overlaps.all():
            places[number] = points[overlaps.argmin()]
    return places


def maps_by_value(
    maps: dict[str, np.ndarray],
    values: np.ndarray,
    title: str = "Confidence",
    span: tuple[float, float] = (0, 1),
) -> go.Figure:
    """Maps of the same cells side by side, coloured over ``span``, the lowest drawn last."""
    figure = panels(list(maps), height=480)
    order = np.argsort(-values)
    marker = {"color": values[order].astype(np.float32), "coloraxis": "coloraxis"}
    marker |= {"size": _dot_size(len(values))}
    for column, points in enumerate(maps.values(), start=1):
        x, y = points[order].T
        hover = "%{marker.color:.2f}<extra></extra>"
        figure.add_scatter(
            x=x, y=y, mode="markers", marker=marker, hovertemplate=hover, row=1, col=column
        )
    scale = {"colorscale": "Viridis", "cmin": span[0], "cmax": span[1], "colorbar_title": title}
    return _as_map(figure.update_layout(showlegend=False, coloraxis=scale))


def _dot_size(n_cells: int) -> int:
    return 4 if n_cells > 800 else 6


def _as_map(figure: go.Figure) -> go.Figure:
    hidden = {"showticklabels": False, "ticks": "", "mirror": True, "linecolor": GREY}
    figure.update_layout(margin={"l": 10, "r": 190})
    return figure.update_xaxes(hidden).update_yaxes(hidden)


def named_ticks(names: np.ndarray) -> dict[str, Any]:
    """An axis that shows users' names at 0, 1, 2 and so on, even if they look like numbers."""
    return {"tickvals": list(range(len(names))), "ticktext": [short(name) for name in names]}


def training_curves(history: pd.DataFrame, terms: dict[str, str]) -> go.Figure:
    """One panel for each of the ``terms`` (column name to title) that ``history`` holds."""
    terms = {term: title for term, title in terms.items() if f"train_{term}" in history}
    figure = panels(list(terms.values()), height=260, columns=min(len(terms), 3) or 3)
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
