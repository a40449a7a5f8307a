"""Marker lists, as people type them and spreadsheets save them."""

import re
from itertools import product
from pathlib import Path

from cellweave.core.errors import InputError
from cellweave.data.markers import MarkerPanel
from cellweave.io.formats.unreadable import reading, require_usable
from cellweave.io.tables.text import SEPARATORS, lacks_first_heading, read_text, split_rows

DEFAULT_PANEL = Path(__file__).with_name("immune_markers.txt")
MAX_FILE_BYTES = 1_000_000
# Headings that surely name genes, then ones that may.
_HEADINGS = [
    re.compile(r"((marker|gene|symbol|hgnc|ensembl|feature)s?[ _.-]*)+(names?|ids?)?", re.I),
    re.compile(r"names?|ids?", re.I),
]


def read_markers(path: Path | None = None) -> MarkerPanel:
    """Read a list or table of symbols or ids; the default panel when ``path`` is None."""
    file = path or DEFAULT_PANEL
    if not file.is_file():
        raise InputError(f"The marker file {file} does not exist.")
    require_usable(file)
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than {MAX_FILE_BYTES:,} bytes: is it a marker list?")
    with reading(file, "a list or table of markers"):
        fields = _gene_fields(read_text(file))
    names = dict.fromkeys(
        name
        for field in fields
        for part in re.split(r"[,;:|\t]", field)
        if (name := part.strip(" \"'")) and not _HEADINGS[0].fullmatch(name)
    )
    if not names:
        raise InputError(f"The marker file {file} lists no genes. Give one symbol or id a line.")
    return MarkerPanel(tuple(names), is_default=path is None)


def _gene_fields(text: str) -> list[str]:
    """The fields under a heading such as "gene", or all lines where there is no such heading."""
    for heading, separator in product(_HEADINGS, SEPARATORS):
        rows = list(split_rows(text, separator))
        for number, row in enumerate(rows[:10]):
            columns = [i for i, field in enumerate(row) if heading.fullmatch(field)]
            body = [r for r in rows[number + 1 :] if len(r) > 1 or not r[0].startswith("#")]
            if columns and len(row) > 1 and body:
                shift = lacks_first_heading(row, body)
                return [r[i + shift] for r in body for i in columns if i + shift < len(r)]
    return [re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines()]
