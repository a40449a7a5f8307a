"""An AnnData from HDF5 or zarr, an element at a time, so that a needless one cannot stop it."""

import logging
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.data.large.declared import declared_bytes, is_group, require_anndata_shapes
from cellweave.data.large.stored import is_large, stream
from cellweave.io.formats.unreadable import reading

logger = logging.getLogger(__name__)

# The key in ``uns`` of the elements that were left out, if any were.
UNREAD = "cellweave_unread"
# The key of any notes on what was read.
REMARKS = "cellweave_remarks"
_EXPRESSION = ("rna", "gex", "gene expression", "gene_expression")
_OPTIONAL_SLOTS = ("uns", "obsm", "varm", "obsp", "varp")


def is_zarr(path: Path) -> bool:
    marked = any((path / name).is_file() for name in (".zgroup", "zarr.json"))
    return path.is_dir() and (marked or path.suffix.lower() == ".zarr")


def open_zarr(path: Path) -> Any:
    import zarr

    root = zarr.open_group(path, mode="r")
    _require_all_chunks(root, path)
    return root


def read_zarr(path: Path, *, may_stream: bool = False) -> AnnData:
    with reading(path, "a zarr store"):
        adata = read_store(root := open_zarr(path), path, may_stream=may_stream)
        for array in (m for m in _matrices(root) if m is not None and not is_group(m)):
            if absent := array.nchunks - array.nchunks_initialized:
                remark = (
                    f"{absent:,} of the {array.nchunks:,} chunks of {array.name!r} are absent, and "
                    "read as zeros. If the store was copied in part, copy it again."
                )
                logger.warning("%s", remark)
                adata.uns.setdefault(REMARKS, []).append(remark)
        return adata


def _matrices(root: Any) -> list[Any]:
    layers = (root[f"layers/{name}"] for name in root.get("layers", {}))
    return [root.get("X"), root.get("raw/X"), *layers]


def _require_all_chunks(root: Any, path: Path) -> None:
    """Zarr reads a missing file as zeros. Only a dense matrix has chunks that are truly so."""
    for matrix in filter(is_group, _matrices(root)):
        for array in (matrix[name] for name in ("data", "indices")):
            if array.nchunks > 1 and array.nchunks_initialized < array.nchunks:
                raise InputError(f"{path} lacks some files of {array.name!r}. Copy it again.")


def read_store(root: Any, path: Path, *, may_stream: bool = False) -> AnnData:
    """With ``may_stream``, a large matrix becomes ``StreamedCounts``."""
    if "mod" in root:
        return _read_expression(root, path, may_stream=may_stream)
    if "obs" not in root or "var" not in root:
        raise InputError(
            f"{path} does not hold one AnnData: its elements are {listing(root)}. "
            "Save the gene counts with anndata's write_h5ad."
        )
    require_anndata_shapes(root, path)
    keys = ["X", "raw/X", "raw.X", *(f"layers/{key}" for key in root.get("layers", {}))]
    large = [key for key in keys if may_stream and key in root and is_large(root[key])]
    held_bytes = declared_bytes(root) - sum(declared_bytes(root[key]) for key in large)
    require_memory(held_bytes, f"Reading {path}")

    def matrix(key: str) -> Any:
        if key not in large:
            return _needed(root, key, path)
        with reading(path, f"AnnData, because of its element {key!r}"):
            return stream(root[key], path)

    layers = {key: matrix(f"layers/{key}") for key in root.get("layers", {})}
    obs, var = read_frame(root, "obs", path), read_frame(root, "var", path)
    adata = AnnData(matrix("X") if "X" in root else None, obs, var, layers=layers)
    for raw in ("raw/", "raw."):
        if f"{raw}X" in root:
            adata.raw = AnnData(matrix(f"{raw}X"), var=read_frame(root, f"{raw}var", path))
    if unread := [name for slot in _OPTIONAL_SLOTS for name in _fill(adata, root, slot)]:
        adata.uns[UNREAD] = unread
    return adata


def has_expression(path: Path) -> bool:
    """Whether it is an h5mu file with gene counts."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with reading(path, "an h5mu file"), h5py.File(path, "r") as file:
        return any(name.lower() in _EXPRESSION for name in file.get("mod", ()))


def _read_expression(root: Any, path: Path, *, may_stream: bool) -> AnnData:
    """A MuData's gene counts, with the columns that all its modalities share."""
    if not (names := [name for name in root["mod"] if name.lower() in _EXPRESSION]):
        raise InputError(
            f"{path} is a MuData with the modalities {listing(root['mod'])}, and none is named "
            "rna. Save the gene counts with anndata's write_h5ad."
        )
    adata = read_store(root["mod"][names[0]], path, may_stream=may_stream)
    if "obs" in root and (shared := read_frame(root, "obs", path)).index.is_unique:
        extra = [name for name in shared if name not in adata.obs and ":" not in name]
        adata.obs[extra] = shared[extra].reindex(adata.obs_names)
    adata.uns[REMARKS] = [f"Of this MuData, only the modality {names[0]!r} is read."]
    return adata


def read_frame(root: Any, key: str, path: Path) -> pd.DataFrame:
    frame = _needed(root, key, path)
    if isinstance(frame, dict) and "_index" in frame:
        # SeuratDisk does not mark a table that has no columns as one.
        frame = pd.DataFrame(frame).set_index("_index").rename_axis(None)
    if isinstance(frame, np.ndarray):
        # Before anndata 0.7: a record array, with its categories in uns.
        frame = pd.DataFrame(frame).set_index(frame.dtype.names[0]).rename_axis(None)
        for column in frame:
            if (name := f"uns/{column}_categories") in root and frame[column].dtype.kind in "iu":
                categories = np.atleast_1d(_needed(root, name, path))
                frame[column] = pd.Categorical.from_codes(frame[column], categories)
    # SeuratDisk repeats the names in a column that anndata refuses to write.
    return frame.drop(columns="_index", errors="ignore")


def require_sound(matrix: Any) -> None:
    """SciPy trusts a matrix's indices, and crashes on those of a damaged file."""
    if sparse.issparse(matrix):
        matrix.check_format(full_check=True)


def _needed(root: Any, key: str, path: Path) -> Any:
    with reading(path, f"AnnData, because of its element {key!r}"):
        value = read_elem(root[key])
        require_sound(value)
        return value


def _fill(adata: AnnData, root: Any, slot: str) -> list[str]:
    """Copy what can be read of ``slot``, and name the rest."""
    stored, unread = root.get(slot, {}), []
    # Before anndata 0.7, obsm and varm were record arrays.
    for key in stored if is_group(stored) else stored.dtype.names or ():
        try:
            element = stored[key]
            getattr(adata, slot)[key] = read_elem(element) if is_group(stored) else element
        except MemoryError:
            raise
        except Exception:
            unread.append(f"{slot}/{key}")
    return unread
