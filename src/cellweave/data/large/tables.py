"""Dense tables of cells by genes that may lie in a nameless temporary file."""

import tempfile
from typing import Any

import h5py
import numpy as np

from cellweave.core import limits
from cellweave.data.large.scratch import require_scratch

type Table = np.ndarray | h5py.Dataset


def new_table(n_cells: int, n_genes: int, *, on_disk: bool) -> Table:
    if not on_disk:
        return np.empty((n_cells, n_genes), np.float32)
    require_scratch(4 * n_cells * n_genes, "these cells")
    with tempfile.NamedTemporaryFile() as named:
        return h5py.File(named.name, "w").create_dataset("table", (n_cells, n_genes), np.float32)


def is_on_disk(table: Any) -> bool:
    return isinstance(table, h5py.Dataset)


def are_too_large(n_tables: int, n_cells: int, n_genes: int) -> bool:
    return limits.is_too_large_to_hold(4 * n_tables * n_cells * n_genes)
