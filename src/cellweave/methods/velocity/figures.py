"""Stream plots and phase portraits."""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from plotly import graph_objects as go

from cellweave.graph.neighbours import find_neighbours
from cellweave.report.figures import INK, maps_by_group, panels, plain, with_names

_GRID = 60
_VOTERS = 15
_FADED = 0.25


def streamlines(points: np.ndarray, arrows: np.ndarray) -> list[np.ndarray]:
    """Lines that follow the local mean of the arrows, wherever there are cells."""
    low, size = points.min(0), np.ptp(points, axis=0)
    if not size.all():
        return []
    axis = np.linspace(0, 1, _GRID)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2).astype(points.dtype)
    near = find_neighbours((points - low) / size, max(10, len(points) // 50), grid)
    reach = max(1.2 / _GRID, 0.9 / np.sqrt(len(points)))
    weights = np.exp(-0.5 * (near.distances / (1.5 * reach)) ** 2)
    field = np.einsum("gn,gnd->dg", weights, arrows[near.indices] / size)
    field[:, near.distances[:, 2] > reach] = np.nan
    u, v = np.ma.masked_invalid(field.reshape(2, _GRID, _GRID))
    lines = Figure().subplots().streamplot(axis, axis, u, v, density=2, minlength=0.05).lines
    return [low + line * size for line in lines.get_segments()]


def by_support(
    lines: list[np.ndarray], points: np.ndarray, is_supported: np.ndarray
) -> dict[bool, list[np.ndarray]]:
    """The lines, cut where they pass between cells with and without support."""
    pieces: dict[bool, list[np.ndarray]] = {False: [], True: []}
    if lines:
        near = find_neighbours(points, _VOTERS, np.vstack(lines).astype(points.dtype))
        votes = is_supported[near.indices].mean(1) > 0.5
        for line, own in zip(
            lines, np.split(votes, np.cumsum(list(map(len, lines)))), strict=False
        ):
            cuts = [0, *np.flatnonzero(np.diff(own)) + 1, len(line)]
            for start, end in pairwise(cuts):
                pieces[bool(own[start])].append(line[start : end + 1])
    return {key: [piece for piece in found if len(piece) > 1] for key, found in pieces.items()}


def stream_plot(
    points: np.ndarray,
    lines: dict[bool, list[np.ndarray]],
    groups: np.ndarray,
    known: np.ndarray,
    title: str,
) -> go.Figure:
    figure = maps_by_group({title: points}, groups, "Label", known)
    figure.update_traces(marker={"size": 7, "opacity": 0.3}).update_layout(height=700)
    for is_supported, own in lines.items():
        if own:
            _draw_lines(figure, own, 1 if is_supported else _FADED)
    return with_names(figure)


def _draw_lines(figure: go.Figure, lines: list[np.ndarray], opacity: float) -> None:
    gap = np.full((1, 2), np.nan)
    quiet = {"showlegend": False, "hoverinfo": "skip", "opacity": opacity}
    x, y = np.vstack([part for line in lines for part in (line, gap)]).astype(np.float32).T
    figure.add_scatter(x=x, y=y, mode="lines", line={"color": INK, "width": 1}, **quiet)
    # Plotly turns each head away from the point before it, which is itself not drawn.
    x, y = np.vstack([line[(len(line) - 1) // 2 :][:2] for line in lines]).astype(np.float32).T
    heads = {"symbol": "arrow", "angleref": "previous", "size": [0, 10] * len(lines), "color": INK}
    marker = heads | {"opacity": 1, "line_width": 0}
    figure.add_scatter(x=x, y=y, mode="markers", marker=marker, **quiet)


def phase_portraits(
    names: list[str], moments: np.ndarray, curves: np.ndarray, time: np.ndarray
) -> go.Figure:
    """``moments`` and ``curves`` are genes by layers (unspliced, spliced) by points."""
    figure = panels([plain(name) for name in names], height=330, columns=3)
    cells = {"color": time, "coloraxis": "coloraxis", "size": 3.5, "opacity": 0.7}
    for number, ((u, s), curve) in enumerate(zip(moments, curves, strict=True)):
        place = {"row": number // 3 + 1, "col": number % 3 + 1, "hoverinfo": "skip"}
        figure.add_scatter(x=s, y=u, mode="markers", marker=cells, showlegend=False, **place)
        phases = [("turning on", "solid"), ("turning off", "dash")]
        for (name, dash), (y, x) in zip(phases, np.split(curve, 2, axis=-1), strict=True):
            line = {"color": "#d55e00", "dash": dash, "width": 2.5}
            shown = {"name": name, "legendgroup": name, "showlegend": number == 0}
            figure.add_scatter(x=x, y=y, mode="lines", line=line, **shown, **place)
    bar = {"title": "Latent time", "len": 0.7, "y": 0, "yanchor": "bottom"}
    figure.update_layout(coloraxis={"colorscale": "Viridis", "colorbar": bar})
    figure.update_yaxes(title="unspliced", title_standoff=4, col=1)
    return figure.update_xaxes(title="spliced", title_standoff=4)
