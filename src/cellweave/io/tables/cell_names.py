"""Matching cells to a table's rows, across the ways in which tools spell a barcode."""

from itertools import product

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.io.tables.text import BARCODE, plain

SAMPLE, ORIGINAL_NAME = "sample", "barcode"
_SAMPLE_HEADINGS = ("sample", "sampleid", "samplename", "origident", "library", "libraryid")
# s1_AAAC-1, AAAC.1 and sample1:AAACx. Some kits join several barcodes with underscores.
_PARTS = rf"^(?P<prefix>.*?)[_:.-]*(?P<core>{BARCODE}(?:[_+-]{BARCODE})*)x?[_.-]*(?P<suffix>.*)$"
_CURE = "Add a column 'sample' to the table, or name its cells as the data does."


def match_rows(obs: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """Each cell's row in ``table``, or -1."""
    original = obs[ORIGINAL_NAME] if {SAMPLE, ORIGINAL_NAME} <= set(obs) else obs.index
    cells = _describe(obs, original, _SAMPLE_HEADINGS)
    rows = _describe(table, table.index, (*_SAMPLE_HEADINGS, "batch"))
    numbers = np.arange(len(obs) + 1).astype(str)
    firsts = [np.array_equal(side["name"], numbers[:-1]) for side in (cells, rows)]
    if any(firsts) and np.array_equal((cells, rows)[firsts[0]]["name"], numbers[1:]):
        raise InputError(
            "The cells and the table's rows are only numbered, one from 0 and the other from 1. "
            "Give them the same names."
        )
    pairs = _pairs(cells["name"], rows["name"])
    if pairs["cell"].duplicated().any() or pairs["row"].duplicated().any():
        pairs = _of_one_sample(pairs, cells, rows)
    by_barcode = _of_one_sample(_pairs(cells["core"], rows["core"]), cells, rows)
    # A few names can be equal by chance, as when every sample's barcodes end in -1.
    if pairs["cell"].nunique() < 0.9 * by_barcode["cell"].nunique():
        pairs = by_barcode

    values = pd.util.hash_pandas_object(table, index=False).to_numpy()
    distinct = pairs.assign(values=values[pairs["row"]]).drop_duplicates(["cell", "values"])
    if len(twice := distinct["cell"][distinct["cell"].duplicated()].unique()):
        raise InputError(
            f"The cell table lists cells more than once, with different values: "
            f"{listing(obs.index[twice], 3)}. Keep one row for each cell. "
            f"If they are cells of several samples: {_CURE}"
        )
    if len(shared := pairs["row"][pairs["row"].duplicated()]):
        raise InputError(
            f"The cell table's {table.index[shared.iloc[0]]!r} is ambiguous: it could be any of "
            f"{listing(obs.index[pairs['cell'][pairs['row'] == shared.iloc[0]]], 3)}. {_CURE}"
        )
    found = np.full(len(obs), -1)
    found[distinct["cell"]] = distinct["row"]
    return found


def barcodes_in(names: pd.Series | pd.Index) -> pd.Series:
    """Each name without its prefix and suffix; as it is, if it holds no barcode."""
    return _describe(pd.DataFrame(index=names), names, ())["core"]


def _describe(frame: pd.DataFrame, names: pd.Index, headings: tuple[str, ...]) -> pd.DataFrame:
    """Each name and its parts. The columns from ``prefix`` on may tell its sample."""
    text = pd.Series(np.asarray(names, dtype=str), dtype=object).str.strip()
    parts = text.str.extract(_PARTS)
    described = {
        "name": frame.index.astype(str).str.strip().to_numpy(object),
        "core": parts["core"].where(parts["core"].notna(), text),
        "suffix": parts["suffix"].astype("string").fillna(""),
        "prefix": parts["prefix"].astype("string").fillna("").str.casefold(),
    }
    for name in frame:
        if plain(name) in headings:
            samples = frame[name].astype("string").fillna("").str.strip().str.casefold()
            described[f"column {plain(name)}"] = samples.array
    return pd.DataFrame(described).astype(object)


def _pairs(cells: pd.Series, rows: pd.Series) -> pd.DataFrame:
    left = pd.DataFrame({"key": cells, "cell": cells.index})
    return left.merge(pd.DataFrame({"key": rows, "row": rows.index}), on="key")


def _of_one_sample(pairs: pd.DataFrame, cells: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The pairs whose cell and row can be of the same sample."""
    ours, theirs = max(
        product(cells.loc[:, "prefix":], rows.loc[:, "prefix":]),
        key=lambda names: _n_shared(cells[names[0]], rows[names[1]]),
    )
    is_named = _n_shared(cells[ours], rows[theirs]) > 0
    if is_named:
        # Samples that the other side does not name may still be there under another name.
        lone_cells, lone_rows = ~cells[ours].isin(rows[theirs]), ~rows[theirs].isin(cells[ours])
        lone = pairs[lone_cells.to_numpy()[pairs["cell"]] & lone_rows.to_numpy()[pairs["row"]]]
        renamed = _mostly_shared(lone, _groups(cells[[ours]]), _groups(rows[[theirs]]))
        pairs = pd.concat([_agreeing(pairs, cells[ours], rows[theirs]), renamed])
    # Cell Ranger's aggr tells samples apart by the suffix alone.
    samples = _groups(cells.loc[:, "prefix":])
    is_aggregated = cells["suffix"].groupby(samples).nunique().max() > 1
    if is_aggregated and _n_shared(cells["suffix"], rows["suffix"]):
        return _agreeing(pairs, cells["suffix"], rows["suffix"])
    return pairs if is_named else _by_overlap(pairs, cells, rows)


def _by_overlap(pairs: pd.DataFrame, cells: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    ours = _groups(cells.loc[:, "suffix":])
    theirs = _groups(rows.loc[:, "suffix":].drop(columns="column batch", errors="ignore"))
    return _mostly_shared(pairs, ours, theirs) if theirs.any() else pairs


def _mostly_shared(pairs: pd.DataFrame, ours: np.ndarray, theirs: np.ndarray) -> pd.DataFrame:
    """Where samples are named differently: one shares most barcodes with itself, few by chance."""
    if pairs.empty:
        return pairs
    left, right = ours[pairs["cell"]], theirs[pairs["row"]]
    shared = pairs.groupby([left, right])["cell"].transform("size")
    return pairs[shared >= 0.5 * np.minimum(np.bincount(ours)[left], np.bincount(theirs)[right])]


def _groups(columns: pd.DataFrame) -> np.ndarray:
    return columns.groupby(list(columns)).ngroup().to_numpy()


def _n_shared(ours: pd.Series, theirs: pd.Series) -> int:
    return len(set(ours.unique()) & set(theirs.unique()) - {""})


def _agreeing(pairs: pd.DataFrame, ours: pd.Series, theirs: pd.Series) -> pd.DataFrame:
    return pairs[ours.to_numpy()[pairs["cell"]] == theirs.to_numpy()[pairs["row"]]]
