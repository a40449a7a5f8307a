"""The sizes that an HDF5 file or a zarr store declares, checked before anything is loaded."""

import math
from typing import Any

from cellweave.core.limits import require_memory, require_shape

_BYTES_PER_STRING = 60
# A dense matrix that is read in chunks keeps only its counts: a few in a hundred, at 8 bytes.
BYTES_PER_DENSE_ENTRY = 0.25


def is_group(element: Any) -> bool:
    return hasattr(element, "keys")


def declared_shape(matrix: Any) -> tuple[int, ...]:
    """Of a dense or sparse matrix; empty for anything else."""
    if not is_group(matrix):
        return tuple(getattr(matrix, "shape", None) or ())
    return tuple(map(int, matrix.attrs.get("shape", matrix.attrs.get("h5sparse_shape", ()))))


def declared_bytes(element: Any) -> int:
    """The memory that an array, or all those in a group, would take."""
    if is_group(element):
        return sum(declared_bytes(element.get(key)) for key in element)
    if not (shape := declared_shape(element)):
        return 0
    is_text = element.dtype.kind in "OT"
    return math.prod(shape) * (_BYTES_PER_STRING if is_text else element.dtype.itemsize)


def require_room(shape: tuple[int, ...], n_bytes: float, source: object) -> None:
    """``shape`` is cells by features."""
    require_shape(shape[0], shape[1], source)
    require_memory(n_bytes, f"Reading {source}")


def require_anndata_shapes(group: Any, source: object) -> None:
    layers = group.get("layers", {})
    matrices = [group.get(key) for key in ("X", "raw/X", "raw.X")]
    for matrix in [*matrices, *(layers[key] for key in layers)]:
        if len(shape := declared_shape(matrix)) == 2:
            require_shape(shape[0], shape[1], source)
