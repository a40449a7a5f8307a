"""Two-column tables: cell types with their markers, and clusters with their names."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.io.formats.unreadable import require_usable
from cellweave.io.tables.text import plain, read_text_table

MAX_FILE_BYTES = 5_000_000
_TYPE = r"(cell)?(type|name|label|cluster|annotation)s?(name)?"
_GENE = r"((marker|gene|symbol|feature)s?)+(names?|ids?)?"
_CLUSTER = r"clusters?(id|number|set[0-9a-f]{8})?"
_NAME = r"(cluster|cell|new)?(name|type|label|annotation)s?"


class NameTable(NamedTuple):
    names: dict[str, str]
    # What its heading says of the clusters that it was made for.
    stamp: str | None


def read_type_markers(path: Path) -> pd.DataFrame:
    """``type`` and ``gene``. A field may list several genes, and a blank type is the one above."""
    table = _two_columns(path, _TYPE, _GENE, "type and gene").set_axis(["type", "gene"], axis=1)
    table["type"] = table["type"].mask(table["type"] == "").ffill()
    table = table.assign(gene=table["gene"].str.findall(r"[^\s,;|]+")).explode("gene").dropna()
    if table.empty:
        raise InputError(f"{path} lists no genes. Give a type and a gene in each row.")
    return table


def read_cluster_names(path: Path) -> NameTable:
    table = _two_columns(path, _CLUSTER, _NAME, "cluster and name")
    stamp = re.fullmatch(r"clusterset([0-9a-f]{8})", plain(table.columns[0]))
    names: dict[str, str] = {}
    # A spreadsheet may write 3 as 3.0, and our own tables put an apostrophe before a formula.
    for cluster, name in table.replace(r"^'(?=\s*[-=+@])", "", regex=True).to_numpy():
        number = re.sub(r"^(\d+)[.,]0+$", r"\1", cluster)
        if not stamp:
            number = re.sub(r"(?i)^cluster\s*(?=\d+$)", "", number)
        if name and names.setdefault(number, name) != name:
            raise InputError(f"{path} gives cluster {number} two names. Keep one.")
    return NameTable(names, stamp[1] if stamp else None)


def _two_columns(path: Path, first: str, second: str, wanted: str) -> pd.DataFrame:
    """By their headings, or else in this order."""
    require_usable(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes: is it a table of {wanted}?")
    table = read_text_table(path, re.compile(f"{first}|{second}"))
    places = [
        [n for n, name in enumerate(table.columns) if re.fullmatch(pattern, plain(name))]
        for pattern in (first, second)
    ]
    if all(places):
        return table.iloc[:, [places[0][0], places[1][0]]]
    if table.shape[1] != 2 or not any(places):
        raise InputError(f"{path} needs the headings {wanted}, and has {listing(table.columns)}.")
    return table.iloc[:, ::-1] if places[0] == [1] or places[1] == [0] else table
