"""Junction reads from an h5ad, h5mu or zarr store, whose other layers stay on disk."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.data.junctions.events import coordinates
from cellweave.data.junctions.layers import (
    COUNTS_LAYER,
    EVENT,
    MASK_LAYER,
    RATIO_LAYER,
    TOTALS_LAYER,
    is_streamed,
    junction_counts,
    reads_bytes,
    ungrouped_counts,
)
from cellweave.data.large.declared import (
    declared_bytes,
    is_group,
    require_anndata_shapes,
)
from cellweave.data.large.scratch import require_scratch
from cellweave.data.record import assemble
from cellweave.io.formats.anndata_stores import is_zarr, open_zarr, read_frame
from cellweave.io.formats.unreadable import blamed_on, reading

_MODALITY = "splicing"


def read_stored(path: Path, counts_layer: str | None) -> AnnData:
    if not is_zarr(path) and not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is not an h5ad or h5mu file. For an aligner's output, give the folder that "
            "holds the files of all cells."
        )
    with (
        reading(path, "an h5ad, h5mu or zarr store"),
        nullcontext(open_zarr(path)) if is_zarr(path) else h5py.File(path, "r") as file,
        blamed_on(path),
    ):
        return _read(file, path.name, counts_layer)


def _read(file: Any, name: str, counts_layer: str | None) -> AnnData:
    group = _junction_group(file)
    _require_room(group, counts_layer)
    obs, var = (read_frame(group, key, Path(name)) for key in ("obs", "var"))
    if "mod" in file:
        obs, name = _with_global_columns(obs, file), f"the {_MODALITY} modality of {name}"
    layers = {key: _on_disk(group["layers"][key]) for key in group.get("layers", {})}
    stored = AnnData(_on_disk(group.get("X")), obs, var, layers=layers)
    if 0 in stored.shape:
        raise InputError(f"The data is empty: {len(obs):,} cells, {len(var):,} junctions.")

    derived = [layer for layer in (TOTALS_LAYER, RATIO_LAYER, MASK_LAYER) if layer in layers]
    if EVENT in var:
        counts = junction_counts(stored, counts_layer)
        remark = f"These layers agree with the reads: {listing(derived)}."
    else:
        coordinates(var)
        counts = ungrouped_counts(stored, counts_layer)
        remark = f"Without var[{EVENT!r}], these layers were not used: {listing(derived)}."
    slot = counts_layer or (COUNTS_LAYER if COUNTS_LAYER in layers else "X")
    if not counts.nnz:
        raise InputError(f"Layer {slot!r} holds no reads, or the mask hides them all.")
    notes = [f"Read {len(obs):,} cells and {len(var):,} junctions from {slot!r} in {name}."]
    obsm = read_elem(group["obsm"]) if "obsm" in group else {}
    return assemble(counts, obs, var, obsm, {"notes": [*notes, remark] if derived else notes})


def _require_room(group: Any, counts_layer: str | None) -> None:
    require_anndata_shapes(group, "The file")
    reads = group.get(f"layers/{counts_layer or COUNTS_LAYER}", group.get("X"))
    needed = sum(declared_bytes(group.get(key)) for key in ("obs", "var", "obsm"))
    if is_streamed(n_bytes := reads_bytes(reads)):
        require_scratch(n_bytes, "this file")
    require_memory(needed, "Reading it")


def _junction_group(file: Any) -> Any:
    if "mod" in file:
        if _MODALITY not in file["mod"]:
            raise InputError(f"There is no modality {_MODALITY!r}, only {listing(file['mod'])}.")
        return file["mod"][_MODALITY]
    if "obs" not in file or "var" not in file:
        raise InputError(
            f"This is not an h5ad or h5mu file of junction counts: it holds {listing(file)}. "
            "Cell Ranger's h5 and velocyto's loom files count genes, not junctions."
        )
    return file


def _on_disk(element: Any) -> Any:
    if element is None or element.attrs.get("encoding-type") == "null":
        return None
    return sparse_dataset(element) if is_group(element) else element


def _with_global_columns(obs: pd.DataFrame, file: Any) -> pd.DataFrame:
    """Add the file's own columns, except those that only repeat one of the modality's."""
    if "obs" not in file:
        return obs
    shared = read_elem(file["obs"])
    shared = shared[[c for c in shared if c.removeprefix(f"{_MODALITY}:") not in obs]]
    if shared.index.is_unique:
        shared = shared.reindex(obs.index)
    elif not shared.index.equals(obs.index):
        # Each global cell's position in the modality, counted from 1; 0 if it is not there.
        positions = file["obsmap"][_MODALITY][:].ravel()
        shared = shared[positions > 0].iloc[positions[positions > 0].argsort()]
    return obs.assign(**{column: shared[column].array for column in shared})
