"""Opening and writing h5ad files."""

import warnings
from pathlib import Path

import anndata as ad

from cellweave.errors import InputError


def read_h5ad(path: Path) -> ad.AnnData:
    try:
        # Old layouts and repeated names only warn, and both are handled further on.
        with warnings.catch_warnings(action="ignore"):
            return ad.read_h5ad(path)
    except MemoryError:
        raise InputError(f"{path} does not fit in this machine's memory.") from None
    except Exception as error:
        # anndata names the unreadable element in a note.
        cause = " ".join([str(error), *getattr(error, "__notes__", [])])
        raise InputError(
            f"{path} cannot be read as an h5ad file: {cause}. "
            "Check that it is complete, or save it again with anndata's write_h5ad."
        ) from None


def write_h5ad(adata: ad.AnnData, path: Path) -> None:
    """Columns keep their types."""
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path, convert_strings_to_categoricals=False)
