"""Opening and writing h5ad files."""

import sys
from pathlib import Path

import anndata as ad
import h5py

from cellweave.atomic import require_space
from cellweave.inputs.anndata_stores import read_store
from cellweave.inputs.unreadable import reading

_OVERHEAD_BYTES = 200_000


def read_h5ad(path: Path) -> ad.AnnData:
    """The file as it is stored, with its own record: results are opened this way too."""
    with reading(path, "an h5ad file"), h5py.File(path, "r") as file:
        return read_store(file, path)


def write_h5ad(adata: ad.AnnData, path: Path, spare_bytes: int = 0) -> None:
    """Columns keep their types. ``spare_bytes`` is for what the caller will add to the file."""
    require_space(path, sys.getsizeof(adata) + _OVERHEAD_BYTES + spare_bytes)
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path, convert_strings_to_categoricals=False)
