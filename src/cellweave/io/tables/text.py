"""CSV and TSV files, as people, spreadsheets and R save them."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.io.formats.unreadable import reading

SEPARATORS = "\t;,"
BARCODE = r"[ACGT][ACGTN]{7,}"
_TOP_ROWS = 30


def opener(path: Path) -> Callable[..., Any]:
    return gzip.open if path.suffix.lower() == ".gz" else open


def read_text(path: Path) -> str:
    with reading(path, "text"), opener(path)(path, "rt", encoding="utf-8-sig") as file:
        # Both are invisible, and would make two labels of one.
        return str(file.read()).replace("\N{NO-BREAK SPACE}", " ").replace("\0", "")


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    """The rows that hold anything, without the spaces around their fields."""
    for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        if any(fields := [field.strip() for field in row]) and not fields[0].startswith("```"):
            yield fields


def lacks_first_heading(header: list[str], body: list[list[str]]) -> bool:
    """R leaves its row names without a heading."""
    return all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)


def plain(heading: object) -> str:
    """A heading without letter case, spaces and punctuation: ``Cell ID`` gives ``cellid``."""
    return re.sub(r"[\W_]", "", str(heading).casefold())


def read_text_table(path: Path, expected: re.Pattern[str]) -> pd.DataFrame:
    """Every field as text. ``expected`` matches ``plain`` headings, to tell header from title."""
    text = read_text(path)
    with reading(path, "a CSV or TSV table"):
        separator = max(SEPARATORS, key=lambda s: _rows_split_by(s, text))
        rows = list(split_rows(text, separator))
    if text.count('"') % 2 and any("\n" in field for row in rows for field in row):
        raise InputError(f"{path} has a quotation mark that is never closed. Close or remove it.")
    if len(rows) < 2:
        raise InputError(f"{path} is not a table. It needs a row of headings, and rows below it.")
    start = _header_row(rows[:_TOP_ROWS], expected)
    header = rows[start]
    body = [row for row in rows[start + 1 :] if row != header and not _is_comment(row)]
    if lacks_first_heading(header, body):
        header = ["", *header]
    width = len(header)
    if long := next((row for row in body if any(row[width:])), None):
        raise InputError(
            f"{path} has {width} headings, but this row has more fields: {listing(long)}. "
            "Give each column a heading, and quote values that hold the separator."
        )
    body = [row if len(row) == width else (row + [""] * width)[:width] for row in body]
    table = pd.DataFrame(body, columns=header, dtype=object)
    table.attrs["separator"] = separator
    return table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]


def _rows_split_by(separator: str, text: str) -> int:
    top = islice(split_rows(text[:100_000], separator), _TOP_ROWS)
    return sum(len(row) > 1 for row in top)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(row[1:])


def _header_row(rows: list[list[str]], expected: re.Pattern[str]) -> int:
    """The row with most of the expected headings; or else the first that spans the table."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = mode(reversed(filled))
    # Only the heading of the row names may be left out.
    spans = [
        n >= max(2, usual - 1) or (not row[0] and n >= usual - 1)
        for n, row in zip(filled, rows, strict=True)
    ]
    first = spans.index(True) if any(spans) else 0
    if first and re.search(BARCODE, rows[first][0]) and len(rows[first - 1]) < len(rows[first]):
        return first - 1
    known = [sum(bool(expected.fullmatch(plain(field))) for field in row) for row in rows]
    best = max(range(len(rows)), key=lambda i: (known[i], spans[i] and known[i] > 0))
    # Further down, one familiar word is more likely a value than a heading.
    is_title = best < first and known[best] == 1 and len(rows[best]) != len(rows[first]) - 1
    return first if not known[best] or is_title or (best > first and known[best] < 2) else best
