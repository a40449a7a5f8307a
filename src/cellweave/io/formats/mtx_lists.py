"""The lists of cells and features that lie beside a Matrix Market file."""

import re
from pathlib import Path

import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.io.formats.unreadable import ending, reading
from cellweave.io.tables.annotations import typed, with_storable_names
from cellweave.io.tables.text import lacks_first_heading, plain, read_text, split_rows

_HEADING = re.compile(
    r"x|v1|(cell|barcode|gene|feature|ensembl)+s?(id|name|symbol)?s?|id|bcwells|symbol|"
)
_SYMBOLS = re.compile(r"(gene|feature|hgnc)?(short)?(symbol|name)s?")
_IDS = re.compile(r"(ensembl|gene|feature)*ids?|ensembl(gene)?")
_TYPES = re.compile(r"(feature)?types?")


def read_list(path: Path, lengths: tuple[int, ...] = ()) -> pd.DataFrame:
    """Text, with numbered columns if there are no headings. The matrix has one of ``lengths``."""
    with reading(path, "a list of names"):
        text = read_text(path)
        separator = "\t" if ending(path) != ".csv" else max(",;\t", key=text[:10_000].count)
        # R's write.table puts a space between quoted fields.
        is_spaced = separator not in text and '" "' in text
        rows = list(split_rows(text, " " if is_spaced else separator))
    is_headed = bool(rows) and (
        bool(_HEADING.fullmatch(plain(rows[0][0])))
        or (len(rows) not in lengths and len(rows) - 1 in lengths)
    )
    if not is_headed:
        return pd.DataFrame(rows, dtype=object).fillna("")
    headings, *rows = rows
    headings = [""] * lacks_first_heading(headings, rows) + headings
    table = pd.DataFrame(rows, dtype=object).reindex(columns=range(len(headings))).fillna("")
    table = table.set_axis(headings, axis=1)
    # R and pandas write their row numbers first.
    is_numbered = len(headings) > 1 and not headings[0] and table.iloc[:, 0].str.isdigit().all()
    return table.iloc[:, int(is_numbered) :]


def as_cells(table: pd.DataFrame) -> pd.DataFrame:
    names = table.iloc[:, 0].tolist() if table.shape[1] else []
    if isinstance(table.columns, pd.RangeIndex):
        return pd.DataFrame(index=names)
    return typed(table.iloc[:, 1:].set_axis(names))


def as_features(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Symbols for names, where there are any. Without headings: ids, symbols and types."""
    if table.empty:
        return pd.DataFrame()
    first = table.iloc[0].tolist()
    if len(first) == 9 and all(field.isdigit() for field in first[1:]):
        raise InputError(
            f"{path} lists junctions ({listing(first, 3)}), not genes. Give Solo.out/Gene, or "
            "run the splice_vae pipeline."
        )
    if not any(_IDS.fullmatch(name) or _SYMBOLS.fullmatch(name) for name in map(plain, table)):
        table = table.iloc[:, :3].set_axis(["id", "symbol", "type"][: table.shape[1]], axis=1)
    table = with_storable_names(table)
    ids, symbols, types = (
        next((name for name in table if pattern.fullmatch(plain(name))), None)
        for pattern in (_IDS, _SYMBOLS, _TYPES)
    )
    ids = ids or table.columns[0]
    names = table[symbols or ids].mask(lambda name: name == "", table[ids])
    table = table.drop(columns=symbols or ids)
    renamed = table.rename(columns={ids: "gene_ids", types: "feature_types"})
    return renamed.set_axis(names.tolist())
