"""The samples within one matrix of Cell Ranger's ``aggr``."""

import re
from pathlib import Path

import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError
from cellweave.data.columns import DEFAULT_BATCH_KEY, find_column
from cellweave.data.record import record_of
from cellweave.io.tables.annotations import typed, with_columns
from cellweave.io.tables.cell_names import SAMPLE
from cellweave.io.tables.text import BARCODE, read_text_table

_HEADINGS = re.compile(r"(sample|library)id|moleculeh5|sampleouts")


def aggregation_file(matrix: Path) -> Path | None:
    """It lies beside the matrix, or up to ``outs``."""
    places = (folder / "aggregation.csv" for folder in matrix.absolute().parents[:3])
    return next((path for path in places if path.is_file()), None)


def add_samples(adata: AnnData, matrix: Path) -> None:
    """A barcode's suffix is its sample's row in ``aggregation.csv``."""
    suffixes = adata.obs_names.str.extract(rf"^{BARCODE}-(\d{{1,4}})$")[0]
    if suffixes.isna().any() or suffixes.nunique() < 2 or find_column(adata.obs, DEFAULT_BATCH_KEY):
        return
    numbers, source = suffixes.astype(int).to_numpy(), "the barcodes' suffixes"
    columns = pd.DataFrame({SAMPLE: suffixes.astype("category")})
    if file := aggregation_file(matrix):
        table = read_text_table(file, _HEADINGS)
        if not 0 < numbers.min() <= numbers.max() <= len(table):
            raise InputError(
                f"{file} lists {len(table)} samples, and the barcodes' suffixes run to "
                f"{numbers.max()}. Use the file of this run, or move it away."
            )
        table = table.rename(columns={table.columns[0]: SAMPLE})
        columns = typed(table.drop(columns=["molecule_h5", "sample_outs"], errors="ignore"))
        columns, source = columns.iloc[numbers - 1], f"{source} and {file.name}"
    if not find_column(columns, DEFAULT_BATCH_KEY):
        columns = columns.assign(**{DEFAULT_BATCH_KEY: columns[SAMPLE].array})
    adata.obs = with_columns(adata.obs, columns)[0]
    record_of(adata)["notes"].append(f"Its {suffixes.nunique()} samples come from {source}.")
