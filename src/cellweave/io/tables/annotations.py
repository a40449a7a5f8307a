"""Columns from a user's table: their types, their names, and their place in ``obs``."""

import re

import pandas as pd

from cellweave.data.record import free_names
from cellweave.io.tables.text import plain

_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#REF!"]
# Under these headings, even digits are names.
_NAMES_GROUPS = re.compile(
    r".*(batch|label|cluster|type|class|annotation|sample|donor|patient|ident|barcode)(e?s|id)?"
)
# A leading zero, or more digits than a float holds, marks a code.
_NUMBER = r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3})*"
# Where the decimal mark is a comma, a point groups thousands: 1.200,5.
_DOTTED = r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"
_DECIMAL_COMMA = r"[-+]?(0,\d+|[\d.]+,(\d{1,2}|\d{4,})|\d+\.\d{3},\d+)"


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text, with numbers where a column holds nothing else."""
    table = with_storable_names(table)
    measured = [table[name] for name in table if not _NAMES_GROUPS.fullmatch(plain(name))]
    has_commas = table.attrs.get("separator") == ";" and any(
        column.str.fullmatch(_DECIMAL_COMMA).any() for column in measured
    )
    columns = {name: _typed(name, table[name], has_commas=has_commas).array for name in table}
    return pd.DataFrame(columns, index=table.index)


def _typed(name: str, text: pd.Series, *, has_commas: bool) -> pd.Series:
    column = text.mask(text.isin(_MISSING))
    values = pd.Series(column.dropna().unique(), dtype=object)
    if len(values) and not _NAMES_GROUPS.fullmatch(plain(name)):
        # 0,5 is a decimal comma, but 1,234 alone could be either, and stays text.
        may_be_thousands = values.str.fullmatch(_THOUSANDS).all()
        spelled = values if may_be_thousands else values.str.replace(",", ".")
        if has_commas and values.str.fullmatch(_DOTTED).all():
            spelled = values.str.replace(".", "").str.replace(",", ".")
        elif text.attrs.get("separator") == ";" and values.str.fullmatch(_DOTTED).all():
            spelled = spelled.mask(values.str.contains(".", regex=False), "either")
        if spelled.str.fullmatch(_NUMBER).all():
            numbers = pd.to_numeric(spelled)
            # 1.1 and 1.10 are two subclusters.
            if numbers.is_unique or not values.str.fullmatch(r"\d+\.[1-9]\d*").all():
                return column.map(dict(zip(values, numbers, strict=True)))
    return column.astype("category")


def with_storable_names(table: pd.DataFrame) -> pd.DataFrame:
    """Headings that h5ad can hold: distinct in any letter case, not empty, and with no slash."""
    names: dict[str, str] = {}
    for number, heading in enumerate(table.columns, 1):
        name = re.sub(r"[/\\\0]", "_", str(heading).strip())
        name = f"column_{number}" if name in ("", ".", "..", "_index", "__categories") else name
        while name.casefold() in names:
            name = f"{name}_{number}"
        names[name.casefold()] = name
    return table.set_axis(list(names.values()), axis=1)


def with_storable_values(table: pd.DataFrame) -> pd.DataFrame:
    """Joins leave gaps and mixed types in columns of objects, which h5ad cannot hold."""
    table = table.copy()
    for name in table.columns[table.dtypes.map(pd.api.types.is_object_dtype).to_numpy(bool)]:
        column = table[name]
        if (kind := pd.api.types.infer_dtype(column)) == "boolean":
            table[name] = column.astype("boolean")
        elif kind in ("integer", "floating", "mixed-integer-float"):
            table[name] = pd.to_numeric(column)
        else:
            table[name] = column.map(str, na_action="ignore").astype(object).astype("category")
    return table


def with_columns(obs: pd.DataFrame, added: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """``obs`` with the columns of ``added``, row for row; and the new names of those replaced.

    A column that differs only in letter case is the same column, and keeps the spelling of ``obs``.
    """
    spelling = {str(name).casefold(): name for name in obs}
    added = added.rename(columns=lambda n: n if n in obs else spelling.get(n.casefold(), n))
    moved = free_names(added.columns.intersection(obs.columns), {*obs, *added})
    kept = obs.rename(columns=moved).reset_index(drop=True)
    joined = pd.concat([kept, added.reset_index(drop=True)], axis=1).set_axis(obs.index)
    # h5ad refuses an index that is named like a column with other values.
    return joined.rename_axis(None) if obs.index.name in joined else joined, moved
