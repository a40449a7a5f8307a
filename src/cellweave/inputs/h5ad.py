"""Opening and writing h5ad files."""

from pathlib import Path

import anndata as ad
import h5py

from cellweave.inputs.anndata_stores import read_store
from cellweave.inputs.unreadable import reading


def read_h5ad(path: Path) -> ad.AnnData:
    """The file as it is stored, with its own record: results are opened this way too."""
    with reading(path, "an h5ad file"), h5py.File(path, "r") as file:
        return read_store(file, path)


def write_h5ad(adata: ad.AnnData, path: Path) -> None:
    """Columns keep their types."""
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path, convert_strings_to_categoricals=False)
