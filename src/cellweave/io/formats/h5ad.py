"""Opening and writing h5ad files."""

import sys
import warnings
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
from anndata.io import read_elem, sparse_dataset, write_elem
from scipy import sparse

from cellweave.data.large.streamed import Matrix, StreamedCounts, blocks_of
from cellweave.data.large.tables import is_on_disk
from cellweave.data.record import CellRecord, assemble, record_of
from cellweave.io.atomic import require_space
from cellweave.io.formats.anndata_stores import read_store
from cellweave.io.formats.unreadable import reading

# The attributes by which anndata knows a dense matrix.
DENSE = {"encoding-type": "array", "encoding-version": "0.2.0"}
_OVERHEAD_BYTES = 200_000
# Every reader of HDF5 has these two filters.
_PACKED = {"compression": "gzip", "compression_opts": 1, "shuffle": True}


def read_h5ad(path: Path, *, may_stream: bool = False) -> ad.AnnData:
    """The file as it is stored, with its own record: results are opened this way too."""
    with reading(path, "an h5ad file"), h5py.File(path, "r") as file:
        return read_store(file, path, may_stream=may_stream)


def read_without_counts(path: Path) -> ad.AnnData:
    with h5py.File(path, "r") as file:
        slots = file.keys() & {"obs", "var", "obsm", "obsp", "uns"}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return ad.AnnData(**{slot: read_elem(file[slot]) for slot in slots})


def write_with_counts(adata: ad.AnnData, path: Path) -> None:
    """For cells that will be another run's input: streamed counts are written too."""
    if not isinstance(counts := adata.X, StreamedCounts):
        write_h5ad(adata, path)
        return
    write_h5ad(_frame(adata, record_of(adata)), path, counts.nnz * (4 + counts.dtype.itemsize))
    append_counts(counts, path)


def append_counts(counts: Matrix, path: Path, key: str = "X") -> None:
    with h5py.File(path, "r+") as file:
        layout = {"indptr_dtype": "int64", "chunks": (2**16,)}
        group, _, name = key.rpartition("/")
        write_elem(file.require_group(group or "/"), name, counts[:0], dataset_kwargs=layout)
        for block in blocks_of(counts):
            sparse_dataset(file[key]).append(block)


def write_h5ad(
    adata: ad.AnnData, path: Path, spare_bytes: int = 0, *, compressed: bool = False
) -> None:
    """Columns keep their types, and streamed counts stay in the input.

    ``spare_bytes`` is for what the caller will add to the file.
    """
    layers = {f"layers/{name}": values for name, values in adata.layers.items() if name}
    if any(is_on_disk(v) or isinstance(v, StreamedCounts) for v in layers.values()):
        _write_piecewise(adata, {"X": adata.X} | layers, path)
        return
    if isinstance(adata.X, StreamedCounts):
        adata = _frame(adata, record_of(adata) | {"input_rows": adata.X.rows})
    require_space(path, sys.getsizeof(adata) + _OVERHEAD_BYTES + spare_bytes)
    is_packed = compressed and sparse.issparse(adata.X) and adata.X.nnz
    with ad.settings.override(allow_write_nullable_strings=True):
        frame = _frame(adata, record_of(adata)) if is_packed else adata
        frame.write_h5ad(path, convert_strings_to_categoricals=False)
    if is_packed:
        with h5py.File(path, "r+") as file:
            write_elem(file, "X", adata.X, dataset_kwargs=_PACKED)


def _write_piecewise(adata: ad.AnnData, matrices: dict[str, Any], path: Path) -> None:
    sizes = (8 * m.nnz if hasattr(m, "nnz") else m.nbytes for m in matrices.values())
    write_h5ad(_frame(adata, record_of(adata)), path, sum(sizes))
    for key, matrix in matrices.items():
        if hasattr(matrix, "nnz"):
            append_counts(matrix, path, key)
            continue
        with h5py.File(path, "r+") as file:
            if is_on_disk(matrix):
                file.copy(matrix, key)
            else:
                file[key] = matrix
            file[key].attrs.update(DENSE)


def _frame(adata: ad.AnnData, record: CellRecord) -> ad.AnnData:
    frame = assemble(None, adata.obs, adata.var, dict(adata.obsm), record)
    frame.obsp, frame.uns = dict(adata.obsp), adata.uns | frame.uns
    return frame
