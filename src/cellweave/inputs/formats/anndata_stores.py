"""An AnnData from HDF5 or zarr, an element at a time, so that a needless one cannot stop it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem
from scipy import sparse

from cellweave.errors import InputError, listing
from cellweave.inputs.formats.unreadable import reading
from cellweave.inputs.large.declared import declared_bytes, is_group, require_anndata_shapes
from cellweave.inputs.large.stored import is_large, stream
from cellweave.limits import require_memory

# The key in ``uns`` of the elements that were left out, if any were.
UNREAD = "cellweave_unread"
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
        return read_store(open_zarr(path), path, may_stream=may_stream)


def _require_all_chunks(root: Any, path: Path) -> None:
    """Zarr reads a missing file as zeros. Only a dense matrix has chunks that are truly so."""
    matrices = [
        root.get("X"),
        root.get("raw/X"),
        *(root[f"layers/{n}"] for n in root.get("layers", {})),
    ]
    for matrix in filter(is_group, matrices):
        for array in (matrix[name] for name in ("data", "indices")):
            if array.nchunks > 1 and array.nchunks_initialized < array.nchunks:
                raise InputError(f"{path} lacks some files of {array.name!r}. Copy it again.")


def read_store(root: Any, path: Path, *, may_stream: bool = False) -> AnnData:
    """With ``may_stream``, a large matrix becomes ``StreamedCounts``."""
    if "mod" in root or "obs" not in root or "var" not in root:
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


def read_frame(root: Any, key: str, path: Path) -> pd.DataFrame:
    frame = _needed(root, key, path)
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
