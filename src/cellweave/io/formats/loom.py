"""Loom files, as velocyto writes them."""

import html
import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.large.declared import BYTES_PER_DENSE_ENTRY, declared_bytes, require_room
from cellweave.data.large.row_chunks import chunk_rows
from cellweave.data.record import assemble
from cellweave.io.formats.spliced import SPLICE_STATES, SPLICED_LAYERS, from_splice_states
from cellweave.io.formats.unreadable import reading


def read_loom(path: Path, *, spliced: bool) -> AnnData:
    with reading(path, "a loom file"):
        with h5py.File(path, "r") as file:
            shape, n_matrices = file["matrix"].shape[::-1], 1 + len(file.get("layers", ()))
            names = declared_bytes(file["col_attrs"]) + declared_bytes(file["row_attrs"])
            require_room(shape, names + BYTES_PER_DENSE_ENTRY * n_matrices * math.prod(shape), path)
            obs = _frame(file["col_attrs"], ("CellID", "obs_names", "cell_names", "barcode"), path)
            var = _frame(
                file["row_attrs"],
                ("Gene", "var_names", "gene_names", "gene_name", "Accession", "target_name"),
                path,
            )
            var = var.rename(columns={"Accession": "gene_ids", "target_name": "gene_ids"})

        import loompy  # slow to import

        with loompy.connect(str(path), "r", validate=False) as loom:
            layers = [name for name in loom.layers.keys() if name]  # noqa: SIM118
            if set(SPLICED_LAYERS) <= set(layers):
                states = {n: _by_cell(loom.layers[n]) for n in SPLICE_STATES if n in layers}
                return from_splice_states(states, obs, var, spliced=spliced)
            adata = assemble(_by_cell(loom.layers[""]), obs, var, {}, {"notes": []})
            adata.layers.update({name: _by_cell(loom.layers[name]) for name in layers})
            return adata


def _frame(attributes: h5py.Group, naming: tuple[str, ...], path: Path) -> pd.DataFrame:
    columns = {name: item for name, item in attributes.items() if getattr(item, "ndim", 0) == 1}
    frame = pd.DataFrame({name: _values(column) for name, column in columns.items()})
    if (key := next((name for name in naming if name in frame), None)) is None:
        raise InputError(
            f"{path} has none of the attributes {listing(naming)}, only {listing(frame)}. "
            f"Store the names as {naming[0]!r}."
        )
    return frame.drop(columns=key).set_axis(frame[key].astype(str).tolist())


def _values(column: h5py.Dataset) -> Any:
    """Text is UTF-8 in loom 3 and escaped ASCII before. loompy would drop all that is not ASCII."""
    if h5py.check_string_dtype(column.dtype) is None:
        return column[:]
    return [html.unescape(text) for text in column.asstr("utf-8", "replace")[:]]


def _by_cell(layer: Any) -> sparse.csr_matrix:
    """Loom stores dense genes × cells, in tiles that are 64 cells wide."""
    n_genes, n_cells = layer.shape
    step = 64 * math.ceil(chunk_rows(n_genes) / 64)
    chunks = (layer[:, start : start + step].T for start in range(0, n_cells, step))
    return sparse.vstack([sparse.csr_matrix(c, dtype=np.float32) for c in chunks], format="csr")
