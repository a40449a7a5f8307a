"""Batches, labels and covariates from a table beside the counts."""

import logging
import re
import warnings
from pathlib import Path

import h5py
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.data.large.declared import declared_bytes
from cellweave.data.record import RECORD, record_of
from cellweave.io.formats.anndata_stores import read_frame
from cellweave.io.formats.unreadable import ending, reading, require_usable
from cellweave.io.tables.annotations import (
    typed,
    with_columns,
    with_storable_names,
    with_storable_values,
)
from cellweave.io.tables.cell_names import match_rows
from cellweave.io.tables.text import BARCODE, plain, read_text_table

logger = logging.getLogger(__name__)

# Of the cells or of the rows, whichever are fewer.
MIN_MATCHED = 0.1
_CELL = re.compile(r"(cell|(cell)?barcode|obs)(id|name)?s?|cb|index|unnamed0")
_GUARDED = ("'=", "'+", "'-", "'@")
_HEADINGS = re.compile(rf"{_CELL.pattern}|batch|label|sample|donor|cluster|celltype")


def read_cell_table(path: Path) -> pd.DataFrame:
    """A CSV or TSV file's columns, or an h5ad file's ``obs``, indexed by cell name."""
    path = Path(path)
    require_usable(path)
    if ending(path) == ".h5ad":
        with reading(path, "an h5ad file"), h5py.File(path, "r") as file:
            require_memory(declared_bytes(file["obs"]), f"Reading {path}")
            return read_frame(file, "obs", path)
    table = read_text_table(path, _HEADINGS)
    if table.shape[1] and re.search(BARCODE, table.columns[0]):
        raise InputError(f"{path} has no headings. Add a first row that names each column.")
    if table.shape[1] < 2 or table.empty:
        raise InputError(
            f"{path} needs rows with a cell's name and its batch, label or the like, separated by "
            f"commas, semicolons or tabs. Its headings are {listing(table.columns)}."
        )
    # cellweave's own CSV files guard what a spreadsheet would take for a formula.
    table = table.map(lambda text: text[1:] if text.startswith(_GUARDED) else text)
    key = _name_column(table)
    table = table[table.iloc[:, key] != ""]
    others = [number for number in range(table.shape[1]) if number != key]
    return typed(table.iloc[:, others].set_axis(table.iloc[:, key].tolist()))


def join_cell_table(adata: AnnData, table: pd.DataFrame) -> AnnData:
    """A new AnnData on the same matrices, with the table's columns joined by cell name."""
    table = with_storable_values(with_storable_names(table))
    if table.empty:
        raise InputError("The cell table has no rows or no columns. Fill it in, or do without it.")
    rows = match_rows(adata.obs, table)
    matched = int((rows >= 0).sum())
    if matched < MIN_MATCHED * min(adata.n_obs, len(table)):
        raise InputError(
            f"The cell table matches only {matched:,} of {adata.n_obs:,} cells. It names "
            f"{listing(table.index, 3)}, and the data {listing(adata.obs_names, 3)}. Use this "
            "data's table, with the cells' names in its first column or in one headed 'cell'."
        )
    added = with_storable_values(table.reset_index(drop=True).reindex(rows))
    for name in added.select_dtypes("category"):
        added[name] = added[name].cat.remove_unused_categories()
    obs, moved = with_columns(adata.obs, added)

    note = (
        f"The cell table matched {matched:,} of {adata.n_obs:,} cells ({matched / adata.n_obs:.1%})"
        f" with its {len(table):,} rows, and gave {listing(table.columns)}."
    )
    if matched < adata.n_obs:
        note += f" These cells have no values from it: {listing(adata.obs_names[rows < 0], 3)}."
    if moved:
        note += f" The data's own values are kept as {listing(moved.values())}."
    logger.log(logging.INFO if matched == adata.n_obs else logging.WARNING, "%s", note)
    record = record_of(adata).copy()
    record["notes"] = [*record.get("notes", []), note]
    slots = {
        slot: {key: value for key, value in getattr(adata, slot).items() if key is not None}
        for slot in ("layers", "obsm", "varm", "obsp", "varp")
    }
    # AnnData relabels the tables in obsm and varm in place.
    for slot in ("obsm", "varm"):
        slots[slot] |= {k: v.copy() for k, v in slots[slot].items() if isinstance(v, pd.DataFrame)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        uns = {**adata.uns, RECORD: record}
        return AnnData(adata.X, obs, adata.var.copy(), uns, raw=adata.raw, **slots)


def _holds_names(table: pd.DataFrame, number: int) -> bool:
    """A column headed "cell" may hold the types."""
    column = table.iloc[:, number]
    return 20 * column.nunique() > table.iloc[:, 0].nunique() or bool(
        re.search(BARCODE, column.iloc[0])
    )


def _name_column(table: pd.DataFrame) -> int:
    """The first column headed as names are, unless it only numbers the rows; or else the first."""
    headed = [
        number
        for number, heading in enumerate(table.columns)
        if (number == 0 and not heading)
        or (_CELL.fullmatch(plain(heading)) and _holds_names(table, number))
    ]
    named = [number for number in headed if not table.iloc[:, number].str.isdigit().all()]
    return (named or headed[-1:] or [0])[0]
