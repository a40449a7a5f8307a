"""Batches and labels from ``obs``, as strings."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypedDict, cast

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import MAX_CATEGORIES
from cellweave.data.storable import storable_column, storable_name, storable_names

DEFAULT_BATCH_KEY = "batch"
DEFAULT_LABEL_KEY = "label"
ONLY_BATCH = "all"
UNLABELLED = ""
UNKNOWN = "unknown"


def read_batches(obs: pd.DataFrame, key: str | None, parameter: str = "batch_key") -> np.ndarray:
    """Each cell's batch; one batch for all when ``key`` is None."""
    if key is None:
        return np.full(len(obs), ONLY_BATCH)
    batches = _strings(require_column(obs, key, parameter), parameter, as_integers)
    if missing := np.count_nonzero(batches == ""):
        raise InputError(
            f"Column {key!r} gives no batch for {missing:,} of {len(obs):,} cells, such as "
            f"{listing(obs.index[batches == ''], 3)}. Fill them in, or remove those cells."
        )
    return batches


def read_labels(obs: pd.DataFrame, key: str | None, parameter: str = "label_key") -> np.ndarray:
    """Each cell's label, ``UNLABELLED`` where it is missing or ``key`` is None."""
    if key is None:
        return np.full(len(obs), UNLABELLED)
    # Numbered labels with a gap among them are stored as floats.
    return _strings(require_column(obs, key, parameter).convert_dtypes(), parameter)


def without_unknown(labels: np.ndarray) -> np.ndarray:
    """The labels, with ``unknown`` in any letter case taken for no label."""
    return np.where(np.char.lower(labels) == UNKNOWN, UNLABELLED, labels)


class ColumnKeys(TypedDict, total=False):
    batch_key: str
    label_key: str


def column_keys(obs: pd.DataFrame, batch_key: str | None, label_key: str | None) -> ColumnKeys:
    """The checked columns of batches and labels, leaving out either that the cells do without."""
    keys = {
        "batch_key": batch_column(obs, batch_key or find_column(obs, DEFAULT_BATCH_KEY)),
        "label_key": label_column(obs, label_key or find_column(obs, DEFAULT_LABEL_KEY)),
    }
    # Older readers of h5ad cannot open a stored None.
    return cast("ColumnKeys", {name: key for name, key in keys.items() if key is not None})


def batch_column(obs: pd.DataFrame, key: str | None, parameter: str = "batch_key") -> str | None:
    """The name to record for a column of batches or samples, once it is checked."""
    key = None if key == "none" else key
    read_batches(obs, key, parameter)
    return find_column(obs, key)


def label_column(obs: pd.DataFrame, key: str | None) -> str | None:
    """The name to record for a column of labels, once it is checked."""
    key = None if key == "none" else key
    read_labels(obs, key)
    return find_column(obs, key)


def find_column(obs: pd.DataFrame, key: str | None) -> str | None:
    """The column that ``key`` means, in any letter case and spacing, as results will name it."""
    place = _place(obs, key)
    return None if place is None else storable_names(obs.columns)[place]


def require_column(obs: pd.DataFrame, key: str, parameter: str) -> pd.Series:
    if (place := _place(obs, key)) is None:
        raise InputError(
            f"The cells have no column {key!r}. Set {parameter} to one of their columns "
            f"({listing(obs.columns, 40)}), or to none to do without."
        )
    return storable_column(obs.iloc[:, place])


def query_batch_key(obs: pd.DataFrame, reference_key: str | None) -> str | None:
    """Where new cells have their batches if the user does not say: as their reference does."""
    return find_column(obs, reference_key) or find_column(obs, DEFAULT_BATCH_KEY)


def query_keys(
    obs: pd.DataFrame, trained: dict[str, Any], batch_key: str | None, label_key: str | None
) -> tuple[str | None, str | None]:
    """The user's columns of batches and labels, or else those of the ``trained`` model."""
    label_key = label_key or find_column(obs, trained.get("label_key"))
    return batch_key or query_batch_key(obs, trained["batch_key"]), label_key


def rows_by_group(names: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each batch or label, in sorted order of the names."""
    rows = pd.Series(names).groupby(names).indices
    return [rows[name] for name in sorted(rows)]


def _place(obs: pd.DataFrame, key: str | None) -> int | None:
    """The closest spelling wins. Columns that match equally well must hold the same values."""
    if key is None:
        return None
    for names, wanted in [
        (map(str, obs.columns), str(key)),
        (storable_names(obs.columns), key),
        (map(_folded, obs.columns), _folded(key)),
    ]:
        if places := [place for place, name in enumerate(names) if name == wanted]:
            if not all(obs.iloc[:, other].equals(obs.iloc[:, places[0]]) for other in places[1:]):
                raise InputError(
                    f"{key!r} could mean any of the columns {listing(obs.columns[places])}, which "
                    "differ. Name one exactly, or rename the others."
                )
            return places[0]
    return None


def _folded(name: object) -> str:
    return " ".join(storable_name(name).casefold().split())


def _strings(
    column: pd.Series, parameter: str, rename: Callable[[list[str]], list[str]] = list
) -> np.ndarray:
    codes, values = pd.factorize(column)
    if len(values) > (most := min(MAX_CATEGORIES, max(len(column) // 2, 20))):
        raise InputError(
            f"Column {column.name!r} has {len(values):,} different values for {len(column):,} "
            f"cells. Set {parameter} to a column that puts them in at most {most:,} groups, or to "
            "none."
        )
    # A missing value has code -1. A column cast to text spells it "nan".
    names = ["" if name in ("nan", "<NA>") else name for name in (str(v).strip() for v in values)]
    return np.array([*rename(names), ""])[codes]


def as_integers(names: Iterable[str]) -> list[str]:
    """3.0 as 3, so that a batch has one name however its column is stored."""
    return [re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in names]


def in_natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with donor2 before donor10."""
    padded = partial(re.sub, r"\d+", lambda digits: digits[0].zfill(12))
    return sorted(set(names), key=lambda name: (padded(str(name)), name))


def sample_of_groups(groups: np.ndarray, seed: int, most: int, least: int = 100) -> np.ndarray:
    """``most`` random rows, and more from any group that then has fewer than ``least``."""
    order = np.random.default_rng(seed).permutation(len(groups))
    is_early = pd.Series(order).groupby(groups[order]).cumcount().to_numpy() < least
    return np.sort(order[is_early | (np.arange(len(order)) < most)])
