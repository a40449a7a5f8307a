"""Users' annotations in a form that h5ad can hold. What it can hold already is left as it is."""

import logging
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cellweave.core.errors import listing

logger = logging.getLogger(__name__)

# HDF5 or anndata gives these a meaning of its own.
_RESERVED = ("", ".", "_index")


def storable_table(table: pd.DataFrame) -> pd.DataFrame:
    """A copy with distinct text names, and with text for dates, intervals and mixed values."""
    names = storable_names(table.columns)
    _log_renamed(table.columns, names)
    columns = {name: storable_column(table.iloc[:, n]).array for n, name in enumerate(names)}
    stored = pd.DataFrame(columns, table.index).set_axis(pd.Index(names, dtype=str), axis=1)
    title = table.index.name
    clashes = title in names and not np.array_equal(stored[title].astype(str), table.index)
    return stored.rename_axis(None) if clashes or storable_name(title) != title else stored


def storable_arrays(arrays: Mapping[Any, Any], cells: pd.Index) -> dict[str, Any]:
    """The entries of ``obsm``."""
    names, stored = storable_names(arrays), {}
    _log_renamed(arrays, names)
    for name, values in zip(names, arrays.values(), strict=True):
        if isinstance(values, pd.DataFrame):
            values = storable_table(values.set_axis(cells))
        elif isinstance(values, np.ndarray) and values.dtype.kind in "OMm":
            values = values.astype(str).astype(object)
        stored[name] = values
    return stored


def storable_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column if _is_storable(column.cat.categories) else _as_text(column)
    if _is_storable(column):
        return column
    column = column.infer_objects()
    if column.dtype.kind == "f":
        return column.astype(float)
    return column if _is_storable(column) else _as_text(column)


def storable_name(name: object) -> str:
    """HDF5 takes a slash for a folder."""
    text = str(name).replace("/", "|")
    return f"{text}_" if text in _RESERVED else text


def storable_names(names: Iterable[object]) -> list[str]:
    """Distinct names. Of several that would be alike, the first that needs no change keeps it."""
    names = list(names)
    unchanged = {name for name in names if storable_name(name) == name}
    stored: dict[str, None] = {}
    for name in names:
        text = storable_name(name)
        if text in stored or (text != name and text in unchanged):
            numbered = (f"{text}-{n}" for n in count(1))
            text = next(new for new in numbered if new not in stored and new not in unchanged)
        stored[text] = None
    return list(stored)


def _is_storable(values: pd.Series | pd.Index) -> bool:
    if values.dtype == object:
        return infer_dtype(values, skipna=False) in ("string", "empty")
    if isinstance(values.dtype, np.dtype):
        return values.dtype.kind in "biufc"
    nullable = pd.arrays.IntegerArray | pd.arrays.BooleanArray
    return isinstance(values.dtype, pd.StringDtype) or isinstance(values.array, nullable)


def _as_text(column: pd.Series) -> pd.Series:
    """Categories, since only they can hold a missing text in every version of the format."""
    texts = [None if gap else str(value) for value, gap in zip(column, column.isna(), strict=True)]
    return pd.Series(pd.Categorical(texts), column.index, name=column.name)


def _log_renamed(names: Iterable[object], stored: list[str]) -> None:
    if renamed := [new for old, new in zip(names, stored, strict=True) if str(old) != new]:
        logger.warning("Names that h5ad cannot hold are stored as %s.", listing(renamed))
