"""What is known of the cells' order from outside their splicing."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import (
    DEFAULT_LABEL_KEY,
    UNLABELLED,
    find_column,
    read_labels,
    require_column,
)
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.params import VELOVIParams
from cellweave.methods.velocity.transitions import as_labelled

DIVERSITY = "gene_diversity"
_NUMBER = r"(?<![\w.])-\d+(?:[.,]\d+)?|\d+(?:[.,]\d+)?"
_VOTERS = 10


class Hints(NamedTuple):
    """For each cell; all 0 where there is no such hint."""

    stages: np.ndarray
    diversity: np.ndarray

    @classmethod
    def unguided(cls, obs: pd.DataFrame) -> Self:
        nothing = np.zeros(len(obs))
        return cls(nothing, np.nan_to_num(np.asarray(obs.get(DIVERSITY, nothing), float)))

    def of(self, rows: np.ndarray) -> Self:
        return type(self)(self.stages[rows], self.diversity[rows])


def gene_diversity(n_detected: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """How many more genes a cell shows than its depth explains. Progenitors tend to show more."""
    detected, depth = np.log1p(n_detected), np.log1p(totals.astype(np.float64))
    curve = np.vander(depth - depth.mean(), 3)
    return (detected - curve @ np.linalg.lstsq(curve, detected)[0]).astype(np.float32)


def hints_of(
    obs: pd.DataFrame,
    label_key: str | None,
    params: VELOVIParams,
    rows: np.ndarray,
    spliced: np.ndarray,
) -> Hints:
    """For the cells in ``rows``. One without a stage takes its neighbours' in ``spliced``."""
    stages = stages_of(obs, label_key, params)[rows]
    known = ~np.isnan(stages)
    if known.any() and not known.all():
        near = find_neighbours(spliced[known], _VOTERS, spliced[~known])
        stages[~known] = stages[known][near.indices].mean(1)
    return Hints.unguided(obs).of(rows)._replace(stages=np.nan_to_num(stages))


def stages_of(obs: pd.DataFrame, label_key: str | None, params: VELOVIParams) -> np.ndarray:
    """Ranks from 0 to 1, in which the root comes first; NaN for a cell without a time."""
    if params.is_guided and not params.flow_weight:
        raise InputError("root and time_key need a flow_weight above 0; preset=published has 0.")
    stages = np.zeros(len(obs)) if params.time_key is None else _times(obs, params.time_key)
    if params.root is not None:
        labels = read_labels(obs, label_key or find_column(obs, DEFAULT_LABEL_KEY))
        is_root = labels == as_labelled([params.root], labels, "root")[0]
        if is_root.all():
            raise InputError(f"Every cell has the root's label, {params.root!r}. Use finer labels.")
        stages = np.where(is_root, -np.inf, stages)
    ranks = pd.Series(stages).rank(method="dense").to_numpy() - 1
    return ranks / (np.nanmax(ranks) or 1)


def _times(obs: pd.DataFrame, key: str) -> np.ndarray:
    column = require_column(obs, key, "time_key")
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        times = column.cat.codes.where(column.notna()).to_numpy(float)
    elif column.dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
        times = column.astype(str).rank().to_numpy(float)
    elif pd.api.types.is_numeric_dtype(column):
        times = column.to_numpy(float, na_value=np.nan)
    else:
        texts = pd.Series(read_labels(obs, key, "time_key"))
        names = pd.Series(
            texts[~texts.str.lower().isin([UNLABELLED, "na", "n/a", "nan", "unknown"])].unique(),
            dtype=str,
        )
        # E15 and P0, or 12h and 2d, are not in the order of their numbers.
        units = (
            names.str.replace(_NUMBER, "#", regex=True)
            .str.lower()
            .str.replace(r"[\s_]|s$", "", regex=True)
        )
        # 1,000 may be one or a thousand.
        is_unclear = (units.str.count("#") != 1) | names.str.contains(r",\d{3}(?!\d)")
        if units.nunique() > 1 or is_unclear.any():
            raise InputError(
                f"The order of {listing(names)} in column {key!r} is not clear. Give time_key a "
                "column of numbers, of texts with one number and one unit, as in 'day 3', or an "
                "ordered categorical."
            )
        numbers = {name: float(re.findall(_NUMBER, name)[0].replace(",", ".")) for name in names}
        times = texts.map(numbers).to_numpy(float)
    if pd.Series(times).nunique() < 2:
        raise InputError(f"time_key needs two stages or more, and column {key!r} has fewer.")
    return times
