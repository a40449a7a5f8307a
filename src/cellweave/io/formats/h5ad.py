"""Opening and writing h5ad files."""

import sys
from pathlib import Path

import anndata as ad
import h5py
from anndata.io import sparse_dataset, write_elem

from cellweave.data.large.streamed import StreamedCounts
from cellweave.data.record import assemble, record_of
from cellweave.io.atomic import require_space
from cellweave.io.formats.anndata_stores import read_store
from cellweave.io.formats.unreadable import reading

# In the record of a file without counts: the row of each of its cells in the input.
_OVERHEAD_BYTES = 200_000


def read_h5ad(path: Path, *, may_stream: bool = False) -> ad.AnnData:
    """The file as it is stored, with its own record: results are opened this way too."""
    with reading(path, "an h5ad file"), h5py.File(path, "r") as file:
        return read_store(file, path, may_stream=may_stream)


def write_with_counts(adata: ad.AnnData, path: Path) -> None:
    """For cells that will be another run's input: streamed counts are written too."""
    if not isinstance(counts := adata.X, StreamedCounts):
        write_h5ad(adata, path)
        return
    frame = assemble(None, adata.obs, adata.var, dict(adata.obsm), record_of(adata))
    write_h5ad(frame, path, spare_bytes=counts.nnz * (4 + counts.dtype.itemsize))
    with h5py.File(path, "r+") as file:
        layout = {"indptr_dtype": "int64", "chunks": (2**16,)}
        write_elem(file, "X", counts[:0], dataset_kwargs=layout)
        for block in counts.blocks():
            sparse_dataset(file["X"]).append(block)


def write_h5ad(adata: ad.AnnData, path: Path, spare_bytes: int = 0) -> None:
    """Columns keep their types, and streamed counts stay in the input.

    ``spare_bytes`` is for what the caller will add to the file.
    """
    if isinstance(adata.X, StreamedCounts):
        record = record_of(adata) | {"input_rows": adata.X.rows}
        adata = assemble(None, adata.obs, adata.var, dict(adata.obsm), record)
    require_space(path, sys.getsizeof(adata) + _OVERHEAD_BYTES + spare_bytes)
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path, convert_strings_to_categoricals=False)
