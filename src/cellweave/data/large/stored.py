"""Whether a matrix in a file is held or streamed."""

import logging
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from anndata.io import sparse_dataset

from cellweave.core import limits
from cellweave.data.large.declared import BYTES_PER_DENSE_ENTRY, declared_bytes, is_group
from cellweave.data.large.row_chunks import row_chunks
from cellweave.data.large.scratch import require_scratch
from cellweave.data.large.streamed import Matrix, StreamedCounts

logger = logging.getLogger(__name__)

# A model asks for its counts several times, and a backed AnnData makes its X anew for each.
_last_backed: dict[tuple[str, str, int], Matrix] = {}


def is_large(element: Any) -> bool:
    return limits.is_too_large_to_hold(declared_bytes(element))


def stream(element: Any, source: object) -> Matrix:
    """The matrix in an HDF5 or zarr element. A dense one may prove small enough to hold."""
    values = sparse_dataset(element) if is_group(element) else element
    dense_bytes = BYTES_PER_DENSE_ENTRY * values.shape[0] * values.shape[1]
    require_scratch(declared_bytes(element) if is_group(element) else dense_bytes, source)
    logger.info("Streaming %s of %s from disk.", element.name.strip("/"), source)
    counts = set_aside(values)
    return counts if limits.is_too_large_to_hold(8 * counts.nnz) else counts.to_memory()


def set_aside(values: Any) -> StreamedCounts:
    if isinstance(values, StreamedCounts):
        return values
    # Wide enough for the sum of entries that are listed twice.
    dtype = np.promote_types(values.dtype, np.float32 if values.dtype.kind == "f" else np.int32)
    return StreamedCounts.of(chunk.astype(dtype) for chunk in row_chunks(values))


def stream_if_backed(values: Any) -> Any:
    """The X of ``read_h5ad(path, backed="r")``, if it is large. Anything else, as it is."""
    element = getattr(values, "group", values)
    if not (isinstance(element, h5py.Group | h5py.Dataset) and is_large(element)):
        return values
    path = element.file.filename
    if (key := (path, element.name, Path(path).stat().st_mtime_ns)) not in _last_backed:
        _last_backed.clear()
        _last_backed[key] = stream(element, path)
    return _last_backed[key]
