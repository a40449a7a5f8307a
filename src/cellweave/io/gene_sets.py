"""GMT files: on each line a set's name, a description and its genes."""

from pathlib import Path

from cellweave.core.errors import InputError
from cellweave.io.formats.unreadable import reading, require_usable
from cellweave.io.tables.text import SEPARATORS, read_text, split_rows

MAX_FILE_BYTES = 100_000_000


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    require_usable(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes: is it a GMT file?")
    text = read_text(path)
    with reading(path, "a GMT file"):
        rows = list(split_rows(text, "\t" if "\t" in text else max(SEPARATORS, key=text.count)))
    sets: dict[str, list[str]] = {}
    # A description matches no gene, so a file without one loses none.
    for name, *genes in (row for row in rows if any(row[2:])):
        sets.setdefault(name, []).extend(filter(None, genes))
    if not sets:
        raise InputError(
            f"{path} has no gene set. Give a name, a description and genes on each line."
        )
    return sets
