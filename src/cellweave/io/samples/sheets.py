"""Sample sheets: a row for each sample, with its name, its path and anything else about it."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.io.formats.dense_table import TABLE_ENDINGS, is_count_table
from cellweave.io.formats.unreadable import ending, reading
from cellweave.io.tables.annotations import typed
from cellweave.io.tables.text import plain, read_text_table

MAX_SHEET_BYTES = 5_000_000
# Each from the surest heading to the least sure.
_SAMPLE = ("samples?", "sample(id|name)s?", "library(id|name)?", "name|id", "batch")
_PATH = (
    "paths?",
    "(file|folder|data|input|sample|counts?|matrix|h5|h5ad)(path|file|dir|folder)s?",
    "(file|folder|dir|directory)(name)?s?|location|input",
)
_HEADINGS = re.compile("|".join(_SAMPLE + _PATH))


@dataclass(frozen=True)
class SampleSheet:
    """``columns`` has a row for each of ``paths``, in the sheet's order."""

    paths: dict[str, Path]
    columns: pd.DataFrame


def is_sheet(path: Path) -> bool:
    return path.is_file() and ending(path) in TABLE_ENDINGS and not is_count_table(path)


def read_sheet(path: Path) -> SampleSheet:
    not_a_sheet = (
        f"{path} is not a sample sheet, with the columns 'sample' and 'path' and a row for each "
        "sample, nor a table of counts, with a heading for each of ten cells or more."
    )
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise InputError(not_a_sheet)
    table = read_text_table(path, _HEADINGS)
    name, place = _column(table, _SAMPLE), _column(table, _PATH)
    if name is None or place is None or table.empty:
        raise InputError(f"{not_a_sheet} Its headings are {listing(table.columns)}.")
    paths: dict[str, Path] = {}
    with reading(path, "a sample sheet"):
        for sample, text in table.iloc[:, [name, place]].to_numpy():
            if not sample or not text:
                raise InputError(
                    f"{path}: the row of {sample or text!r} needs a name and a path. "
                    "Complete or remove it."
                )
            if sample in paths:
                raise InputError(f"{path} lists sample {sample!r} twice. Give each its own name.")
            paths[sample] = path.parent / Path(text.replace("\\", "/")).expanduser()
        _require_distinct_files(paths, path)
    # A column of batches may name the samples too; it then says nothing more.
    others = [number for number in range(table.shape[1]) if number not in (name, place)]
    return SampleSheet(paths, typed(table.iloc[:, others]))


def _column(table: pd.DataFrame, patterns: tuple[str, ...]) -> int | None:
    headings = list(map(plain, table.columns))
    found = (i for p in patterns for i, heading in enumerate(headings) if re.fullmatch(p, heading))
    return next(found, None)


def _require_distinct_files(paths: dict[str, Path], sheet: Path) -> None:
    if missing := [name for name, path in paths.items() if not path.exists()]:
        raise InputError(
            f"{sheet} lists samples that do not exist: {listing(missing)}, the first at "
            f"{paths[missing[0]]}. Correct their paths, which start from the sheet's folder."
        )
    owners: dict[Path, str] = {}
    for name, path in paths.items():
        if (owner := owners.setdefault(path.resolve(), name)) != name:
            raise InputError(f"{sheet} gives {path} for both {owner!r} and {name!r}. Keep one.")
