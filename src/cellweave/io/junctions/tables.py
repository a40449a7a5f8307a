"""One aligner's table of junctions, in one convention: the intron's first and last base, from 1."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError
from cellweave.data.junctions.checks import LARGEST_COUNT
from cellweave.io.tables.text import opener

STAR, REGTOOLS, LEAFCUTTER = "STAR", "regtools", "LeafCutter"
_TOOLS = {9: STAR, 12: REGTOOLS, 14: REGTOOLS, 6: LEAFCUTTER}
_STAR_STRANDS = {"0": ".", "1": "+", "2": "-"}
_BED_STRANDS = {"+": "+", "-": "-", ".": ".", "?": "."}
_ROW = re.compile(
    r"\S+\s+\d+\s+\d+\s+([012](\s+\d+){5}|\S+\s+\d+\s+[-+.?]((\s+\S+){3}\s+2\s.*)?)\s*"
)
_NO_DATA = re.compile(r"\s*($|#|track\b|browser\b)")
_NUMBER = re.compile(r"\s\"?\d+\"?(\s|$)")
_SNIFFED_LINES, _SNIFFED_LENGTH = 30, 4096


@dataclass(frozen=True)
class JunctionTable:
    """``rows`` has chrom, start, end, strand and reads; and barcode, if the file has several."""

    tool: str
    rows: pd.DataFrame


class _Text(io.TextIOWrapper):
    def read(self, size: int | None = -1) -> str:
        # A failed copy leaves zero bytes, at which pandas would end a number without a word.
        if "\0" in (text := super().read(size)):
            raise ValueError("it holds zero bytes")
        return text


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    """A text file, gzipped or not. Any failure to read it is an InputError."""
    try:
        binary = opener(path)(path, "rb")
        with _Text(binary, encoding="utf-8-sig") as file:
            yield file
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Supply it as the aligner wrote it.") from None
    except (OSError, EOFError, zlib.error, ValueError, OverflowError) as error:
        cause = str(error).strip().rstrip(".")
        raise InputError(f"{path} cannot be read: {cause}. Check that it is complete.") from None


def holds_junctions(path: Path) -> bool:
    """Whether a line near the top is a junction in one of the formats."""
    try:
        with opened(path) as file:
            # Line by line, so that an archive that was cut short is recognised, and then refused.
            lines = (file.readline(_SNIFFED_LENGTH) for _ in range(_SNIFFED_LINES))
            return any(map(_ROW.fullmatch, lines))
    except InputError:
        return False


def read_table(path: Path) -> JunctionTable | None:
    """The junctions in a file, or None if it lists none. Its columns tell which tool wrote it."""
    fields = _fields(path)
    if fields is None:
        return None
    tool = _TOOLS.get(fields.shape[1])
    if tool is None:
        raise InputError(
            f"{path}, line {fields.index[0]}: the number of columns, split at tabs and spaces, "
            f"is {fields.shape[1]}. STAR writes 9, regtools 12 (14 with barcodes) and LeafCutter 6."
        )
    table = _Columns(path, fields)
    table.refuse(fields.iloc[:, -1].isna(), f"it has fewer than {fields.shape[1]} columns")
    table.refuse(fields[0].isna(), "it names no chromosome")
    start, end = table.numbers(fields[1], "start"), table.numbers(fields[2], "end")
    if tool == REGTOOLS:
        table.refuse(table.numbers(fields[9], "block count") != 2, "a junction has two blocks")
        anchors = fields[10].astype(str).str.extract(r"^(\d+),(\d+),?$")
        table.refuse(anchors[0].isna(), "column 11 does not hold two anchor lengths")
        start = start + table.numbers(anchors[0], "anchor")
        end = end - table.numbers(anchors[1], "anchor")
    if tool == STAR:
        strand, reads = fields[3].map(_STAR_STRANDS), fields[6]
    else:
        strand, reads, start = fields[5].map(_BED_STRANDS), fields[4], start + 1
    table.refuse(strand.isna(), f"its strand is not one that {tool} writes")
    table.refuse(start > end, "the intron ends before it starts")
    rows = pd.DataFrame({"chrom": fields[0], "start": start, "end": end, "strand": strand})
    rows["reads"] = table.numbers(reads, "read count")
    return JunctionTable(tool, _by_barcode(rows, table) if fields.shape[1] == 14 else rows)


def describe_introns(introns: pd.DataFrame) -> pd.DataFrame:
    """``var`` for these introns. Names leave out the strand, on which tools disagree."""
    names = [f"{c}:{s}-{e}" for c, s, e in introns[["chrom", "start", "end"]].to_numpy()]
    return introns[["chrom", "start", "end", "strand"]].set_axis(names)


@dataclass(frozen=True)
class _Columns:
    """A file's fields, indexed by line number for the sake of messages."""

    path: Path
    fields: pd.DataFrame

    def refuse(self, flawed: pd.Series, cause: str) -> None:
        if flawed.any():
            line = flawed.idxmax()
            text = " ".join(self.fields.loc[line].dropna().astype(str))[:120]
            raise InputError(
                f"{self.path}, line {line}: {cause} ({text!r}). "
                "Check that the file is complete, and as the aligner wrote it."
            )

    def numbers(self, column: pd.Series, name: str) -> pd.Series:
        # pandas reads True as a number, and keeps integers that no float can hold.
        column = column if column.dtype.kind in "iuf" else column.astype(str)
        values = pd.to_numeric(column, errors="coerce").astype(float)
        valid = values.between(0, LARGEST_COUNT) & (values == np.rint(values))
        self.refuse(~valid, f"the {name} is not a whole number from 0 to {LARGEST_COUNT:,}")
        return values.astype(np.int64)


def _fields(path: Path) -> pd.DataFrame | None:
    with opened(path) as file:
        # Lines that are left out stay as blanks, so that pandas reports true line numbers.
        lines = ["" if _NO_DATA.match(line) else line.strip() for line in file.read().split("\n")]
        filled = [number for number, line in enumerate(lines) if line]
        if not filled:
            return None
        # Titles and headers hold no number. A file with nothing else is not a table of junctions.
        first = next((i for i, n in enumerate(filled) if _NUMBER.search(lines[n])), 0)
        lines[: filled[first]] = [""] * filled[first]
        fields = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=r"\s+",
            header=None,
            dtype={0: str, 3: str, 5: str},
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        return fields.set_axis(np.add(filled[first:], 1))


def _by_barcode(rows: pd.DataFrame, table: _Columns) -> pd.DataFrame:
    """A row for each barcode of a junction, unless the whole file is one cell."""
    items = table.fields[13].astype(str).str.rstrip(",").str.split(",").explode()
    parts = items.str.rpartition(":")
    reads = table.numbers(parts[2], "count of a barcode")
    table.refuse(reads.groupby(level=0).sum() != rows["reads"], "its barcodes' reads do not add up")
    # regtools files the reads that have no barcode under "?".
    named = (parts[0] != "?").to_numpy()
    if parts[0][named].nunique() <= 1:
        return rows
    return rows.loc[items.index].assign(reads=reads.to_numpy(), barcode=parts[0].to_numpy())[named]
