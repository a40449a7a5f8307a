"""Adding one pipeline's results to another's cells."""

import numpy as np
import pandas as pd
from anndata import AnnData


def join_results(cells: AnnData, other: AnnData, source: str) -> None:
    """Add what ``other`` alone has. A result whose name is taken gains ``_<source>``."""
    rows = rows_of(cells.obs_names, other.obs_names)
    if (rows < 0).all():
        return
    table = other.obs.reset_index(drop=True)
    if (rows < 0).any():
        table = table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean"))
    for name, column in table.reindex(rows).set_axis(cells.obs_names).items():
        had = cells.obs.filter([name, f"input_{name}"])
        if not any(_same(column[rows >= 0], own[rows >= 0]) for _, own in had.items()):
            cells.obs[f"{name}_{source}" if name in cells.obs else name] = column.array
    for name, values in other.obsm.items():
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f":
            aligned = np.where(rows[:, None] < 0, np.nan, values[rows])
            had = [cells.obsm[key] for key in (name, f"input_{name}") if key in cells.obsm]
            if not any(np.array_equal(own[rows >= 0], aligned[rows >= 0]) for own in had):
                cells.obsm[f"{name}_{source}" if name in cells.obsm else name] = aligned


def rows_of(names: pd.Index, among: pd.Index) -> np.ndarray:
    """Each cell's row ``among`` the others, or -1."""
    return _numbered(among).get_indexer(_numbered(names))


def _numbered(names: pd.Index) -> pd.Index:
    """Cells that share a name are paired in order, and only if both sides have as many."""
    namesakes = names.to_series().groupby(names)
    return pd.MultiIndex.from_arrays([names, namesakes.cumcount(), namesakes.transform("size")])


def _same(first: pd.Series, second: pd.Series) -> bool:
    both_missing = first.isna().to_numpy() & second.isna().to_numpy()
    first, second = (
        column[~both_missing].to_numpy(object, na_value=None) for column in (first, second)
    )
    return bool((first == second).all())
