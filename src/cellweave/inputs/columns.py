"""Batches and labels from ``obs``, as strings."""

from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError, listing
from cellweave.limits import MAX_CATEGORIES

DEFAULT_BATCH_KEY = "batch"
DEFAULT_LABEL_KEY = "label"
ONLY_BATCH = "all"
UNLABELLED = ""
UNKNOWN = "unknown"


def read_batches(obs: pd.DataFrame, key: str | None, parameter: str = "batch_key") -> np.ndarray:
    """Each cell's batch; one batch for all when ``key`` is None."""
    if key is None:
        return np.full(len(obs), ONLY_BATCH)
    batches = _strings(obs, key, parameter)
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
    return _strings(obs[[key]].convert_dtypes() if key in obs else obs, key, parameter)


def without_unknown(labels: np.ndarray) -> np.ndarray:
    """The labels, with ``unknown`` in any letter case taken for no label."""
    return np.where(np.char.lower(labels) == UNKNOWN, UNLABELLED, labels)


def column_keys(obs: pd.DataFrame, batch_key: str | None, label_key: str | None) -> dict[str, str]:
    """The checked columns of batches and labels, leaving out either that the cells do without."""
    given = {
        "batch_key": batch_key or (DEFAULT_BATCH_KEY if DEFAULT_BATCH_KEY in obs else "none"),
        "label_key": label_key or (DEFAULT_LABEL_KEY if DEFAULT_LABEL_KEY in obs else "none"),
    }
    # Older readers of h5ad cannot open a stored None.
    keys = {name: key for name, key in given.items() if key != "none"}
    read_batches(obs, keys.get("batch_key"))
    read_labels(obs, keys.get("label_key"))
    return keys


def query_batch_key(obs: pd.DataFrame, reference_key: str | None) -> str | None:
    """Where new cells have their batches if the user does not say: as their reference does."""
    return next((key for key in (reference_key, DEFAULT_BATCH_KEY) if key in obs), None)


def query_keys(
    obs: pd.DataFrame, trained: dict[str, Any], batch_key: str | None, label_key: str | None
) -> tuple[str | None, str | None]:
    """The user's columns of batches and labels, or else those of the ``trained`` model."""
    if label_key is None and trained.get("label_key") in obs:
        label_key = trained["label_key"]
    return batch_key or query_batch_key(obs, trained["batch_key"]), label_key


def rows_by_group(names: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each batch or label, in sorted order of the names."""
    rows = pd.Series(names).groupby(names).indices
    return [rows[name] for name in sorted(rows)]


def _strings(obs: pd.DataFrame, key: str, parameter: str) -> np.ndarray:
    if key not in obs:
        raise InputError(
            f"The cells have no column {key!r}. Set {parameter} to one of their columns "
            f"({listing(obs.columns, 40)}), or to none to do without."
        )
    codes, values = pd.factorize(obs[key])
    if len(values) > (most := min(MAX_CATEGORIES, max(len(obs) // 2, 20))):
        raise InputError(
            f"Column {key!r} has {len(values):,} different values for {len(obs):,} cells. Set "
            f"{parameter} to a column that puts them in at most {most:,} groups, or to none."
        )
    # A missing value has code -1. A column cast to text spells it "nan".
    names = ["" if name in ("nan", "<NA>") else name for name in (str(v).strip() for v in values)]
    return np.array([*names, ""])[codes]
