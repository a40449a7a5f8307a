"""Counts as one CSV or TSV table, as GEO's supplements and R's ``write.table`` have them."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory, require_shape
from cellweave.data.gene_identity import is_numbering, is_transposed, look_like_genes
from cellweave.data.record import assemble
from cellweave.io.formats.unreadable import ending, reading
from cellweave.io.tables.text import SEPARATORS, opener, plain, split_rows

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".tab")
_TOP_LINES = 60
_LEAST_COLUMNS = 10
_CHUNK_VALUES = 2**24
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"0\.\d+|\d+\.(\d{1,2}|\d{4,})")
# Numbers that describe a gene or a cell, such as featureCounts' lengths and HTSeq's totals.
_ABOUT_CELLS = r"total|sum|batch|donor|sample|(seurat.?)?clusters?|n.?(count|feature|gene|umi)s?.*"
_NOT_COUNTS = re.compile(
    rf"(gene)?(length|start|end|width)|(entrez|gene)+id|entrez|chr(om)?|strand|{_ABOUT_CELLS}"
)
_TOTALS = rf"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|{_ABOUT_CELLS}"
_NAMES_ROWS = re.compile(r"(gene|feature|cell)?s?(id|name)?|index")
# A table with such a column is a sample sheet, however many numbers it holds.
_PATH_HEADING = re.compile(r"\w*(path|file|dir|folder|directory)(name)?s?|location|input")


class _Layout(NamedTuple):
    separator: str
    # The lines above the first row of counts.
    n_above: int
    headings: list[str]
    # The columns that hold no counts. The first names the rows.
    described: list[int]
    # Whether a point groups thousands, and the decimal mark is a comma.
    has_thousands: bool


def is_count_table(path: Path) -> bool:
    return path.is_file() and ending(path) in TABLE_ENDINGS and _layout(path) is not None


def read_count_table(path: Path) -> AnnData:
    if (layout := _layout(path)) is None:
        raise InputError(f"{path} is not a table of counts.")
    if not layout.described or _repeats_numbers(layout.headings):
        raise InputError(f"{path} needs names for both its rows and its columns. Add them.")
    counted = np.delete(np.arange(len(layout.headings)), layout.described)
    blocks, labels = [], []
    with (
        reading(path, "a table of counts"),
        pd.read_csv(
            path,
            sep=layout.separator,
            header=None,
            skiprows=layout.n_above,
            dtype=dict.fromkeys(layout.described, str),
            decimal="," if layout.has_thousands else ".",
            thousands="." if layout.has_thousands else None,
            usecols=range(len(layout.headings)),
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            encoding="utf-8-sig",
            chunksize=max(1, _CHUNK_VALUES // len(counted)),
            low_memory=False,
        ) as chunks,
    ):
        for chunk in chunks:
            chunk = chunk.dropna(how="all")
            values = chunk[counted].to_numpy(np.float32)
            if len(gaps := chunk.loc[np.isnan(values).any(1), layout.described[0]]):
                raise InputError(
                    f"{path} has empty fields in the row of {gaps.iloc[0]!r}. Check that the file "
                    "is complete, and write 0 where there are no counts."
                )
            blocks.append(sparse.csr_matrix(values))
            labels.append(chunk[layout.described].fillna("").map(str.strip))
            require_memory(16 * sum(block.nnz for block in blocks), f"Reading {path}")
    rows = pd.concat(labels).rename(columns=lambda place: layout.headings[place] or "name")
    if not (rows := rows.loc[:, (rows != "").any()]).shape[1]:
        raise InputError(f"{path} does not name its rows. Put the genes in its first column.")
    if rows.shape[1] > 1 and is_numbering(rows.iloc[:, 0]):
        rows = rows.iloc[:, 1:]
    rows = rows.iloc[:, 1:].set_axis(rows.iloc[:, 0].tolist())
    is_real = ~rows.index.str.fullmatch(_TOTALS, case=False)
    rows, counts = rows[is_real], sparse.vstack(blocks, format="csr")[is_real]
    columns = pd.DataFrame(index=[layout.headings[place] for place in counted])
    # Genes are the rows by custom, unless the names say otherwise.
    if is_transposed(columns.index, rows.index) and not any(
        look_like_genes(pd.Index(names)) for _, names in rows.items()
    ):
        counts, obs, var, note = counts, rows, columns, "The table's rows are the cells."
    else:
        counts, obs, var, note = counts.T.tocsr(), columns, rows, "The table's rows are the genes."
        if not look_like_genes(rows.index):
            note = f"The rows, such as {listing(rows.index, 3)}, are taken for the genes: check."
    require_shape(len(obs), len(var), path)
    return assemble(counts, obs, var, {}, {"notes": [note]})


def _layout(path: Path) -> _Layout | None:
    """From the first lines. None unless they are a row of names above rows of numbers."""
    with reading(path, "text"), opener(path)(path, "rt", encoding="utf-8-sig") as file:
        lines = list(islice(file, _TOP_LINES))
        for separator in (*SEPARATORS, " "):
            rows = {n: row for n, line in enumerate(lines) for row in split_rows(line, separator)}
            # A title or a comment has few fields.
            wide = [n for n, row in rows.items() if sum(map(bool, row)) >= _LEAST_COLUMNS]
            if len(wide) > 2:
                break
        else:
            return None
    headings, *body = (rows[number] for number in wide)
    # Some writers end every line with the separator.
    while not any(row[-1] for row in body):
        body = [row[:-1] for row in body]
    headings = [""] * (len(body[0]) - len(headings)) + headings[: len(body[0])]
    described = [
        place
        for place, heading in enumerate(headings)
        if not heading
        or _NOT_COUNTS.fullmatch(plain(heading))
        or not any(_NUMBER.fullmatch(row[place]) for row in body if place < len(row))
    ]
    if not described and _NAMES_ROWS.fullmatch(plain(headings[0])):
        described = [0]
    if len(headings) - len(described) < max(_LEAST_COLUMNS - 1, 4 * len(described)):
        return None
    has_path = any(_PATH_HEADING.fullmatch(plain(headings[place])) for place in described)
    has_points = any(_DECIMAL_POINT.fullmatch(field) for row in body for field in row)
    layout = _Layout(
        separator, wide[0] + 1, headings, described, separator == ";" and not has_points
    )
    return None if has_path else layout


def _repeats_numbers(headings: list[str]) -> bool:
    """Then they are the first row of counts. Cells that are numbered have a number each."""
    return all(map(_NUMBER.fullmatch, headings[1:])) and len(set(headings)) < len(headings)
