"""How the samples lie among one another, and which look swapped or outlying."""

import numpy as np
import pandas as pd

from cellweave.methods.compare.design import Design

_FEATURES = 2000
_OUTLYING, _LEAST_SAMPLES = 3.0, 6
# A condition must tell this share of the samples apart before one can be said to contradict it.
_AGREEING, _CONTRARY = 0.74, -0.25


def describe_samples(profiles: np.ndarray, cells: pd.DataFrame, design: Design) -> pd.DataFrame:
    """``profiles`` is samples by features, NaN where a sample has too few cells to tell."""
    table = pd.DataFrame({"condition": design.conditions, "cells": cells.sum()})
    table["pair"] = "" if design.pairs is None else design.pairs
    known = pd.DataFrame(profiles)
    points = (known - known.mean()).fillna(0).to_numpy()
    points = points[:, np.argsort(-points.var(0), kind="stable")[:_FEATURES]]
    points = np.pad(points, [(0, 0), (0, 2)])
    axes, sizes, _ = np.linalg.svd(points, full_matrices=False)
    table[["pc1", "pc2"]] = (axes * sizes)[:, :2]
    table["doubt"] = _doubts(points, cells.sum().to_numpy(), design)
    return table.rename_axis("sample").reset_index()


def _doubts(points: np.ndarray, sizes: np.ndarray, design: Design) -> np.ndarray:
    doubts, conditions = np.full(len(points), "", object), design.conditions.to_numpy()
    if len(points) < _LEAST_SAMPLES:
        return doubts
    frame = pd.DataFrame(points)
    distances = np.linalg.norm(frame - frame.groupby(conditions).transform("median"), axis=1)
    # A sample of few cells lies further out by chance.
    distances *= np.sqrt(np.minimum(1, sizes / max(np.median(sizes), 1)))
    doubts[distances > _OUTLYING * np.quantile(distances, 0.6)] = "is unlike all the others"
    if design.pairs is not None:
        points = (frame - frame.groupby(design.pairs.to_numpy()).transform("mean")).to_numpy()
    units = np.arange(len(points)) if design.pairs is None else design.pairs.to_numpy()
    for condition in design.treated:
        sides = (conditions == condition).astype(int) - (conditions == design.control)
        rows, margins = np.flatnonzero(sides), []
        for row in rows:
            ends = [points[(sides == side) & (units != units[row])].mean(0) for side in (1, -1)]
            margins.append(sides[row] * (points[row] - sum(ends) / 2) @ (ends[0] - ends[1]))
        shares = np.array(margins) / (abs(np.median(margins)) + 1e-12)
        if len(rows) >= _LEAST_SAMPLES and (shares > 0.5).mean() >= _AGREEING:
            doubts[rows[shares < _CONTRARY]] = "looks like the other condition"
    return doubts
