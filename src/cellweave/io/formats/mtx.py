"""A Matrix Market file with its lists of barcodes and features: Cell Ranger, STARsolo and GEO."""

import io
import re
from itertools import islice, product
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.io import mminfo, mmread

from cellweave.core.errors import InputError
from cellweave.data.counts import as_csr
from cellweave.data.large.declared import require_room
from cellweave.data.record import assemble
from cellweave.io.formats.mtx_lists import as_cells, as_features, read_list
from cellweave.io.formats.spliced import SPLICE_STATES, from_splice_states
from cellweave.io.formats.unreadable import reading
from cellweave.io.tables.text import opener

_NAME = re.compile(
    r"(?:(.*)(matrix|unspliced|(?<!un)spliced|ambiguous|counts|(?<=\.)(?:mature|nascent))(.*)|(.*))"
    r"\.mtx(?:\.gz)?",
    re.I,
)
# The usual names of each list, and those that a matrix alone in its folder may have beside it.
_LISTS = {
    "barcodes": ("barcodes", "cell_metadata", "cells", "rows"),
    "features": ("features", "genes", "all_genes", "gene_names", "cols"),
    "symbols": ("genes.names",),
}
_CELL_ROWS = re.compile(r"count_matrix|DGE|cells_x_genes|quants_mat")
# kb-python's words.
_STATES = dict(zip(SPLICE_STATES, SPLICE_STATES, strict=True))
_STATES |= {"mature": "spliced", "nascent": "unspliced"}
# Coordinates and 64-bit values, and then the CSR matrix made from them.
_BYTES_PER_ENTRY = 32


def name_parts(matrix: Path) -> tuple[str, str, str]:
    """``GSM1_matrix_a.mtx.gz`` gives ``GSM1_``, ``matrix`` and ``_a``."""
    match = _NAME.fullmatch(matrix.name)
    before, kind, after, whole = match.groups("") if match else ("", "", "", matrix.name)
    return before or whole, kind.lower(), after


def companions(matrix: Path) -> dict[str, Path]:
    """Those of a matrix's lists and sister matrices that exist."""
    before, kind, after = name_parts(matrix)
    found: dict[str, Path] = {}
    gaps, endings = ("",) if kind else ("_", "."), (".tsv", ".txt", ".csv")
    for role, words in _LISTS.items():
        stems = [f"{before}{gap}{word}{after}" for word in words for gap in gaps]
        if len(list(islice(matrix.parent.glob("*.mtx*"), 2))) == 1:
            stems += words
        for stem, end, zipped in product(stems, endings, ("", ".gz")):
            if (path := matrix.with_name(f"{stem}{end}{zipped}")).is_file():
                found.setdefault(role, path)
    for word, zipped in product(_STATES if kind in _STATES else (), ("", ".gz")):
        if (path := matrix.with_name(f"{before}{word}{after}.mtx{zipped}")).is_file():
            found.setdefault(_STATES[word], path)
    return found


def has_three_values(matrix: Path) -> bool:
    """Older versions of STARsolo write spliced, unspliced and ambiguous counts on one line."""
    with reading(matrix, "a Matrix Market file"), opener(matrix)(matrix, "rb") as file:
        lines = (line for line in islice(file, 100) if not line.startswith(b"%"))
        return [len(line.split()) for line in islice(lines, 2)] == [3, 5]


def read_mtx(path: Path, *, spliced: bool) -> AnnData:
    files = companions(path)
    states = {name: files[name] for name in SPLICE_STATES if name in files}
    shapes = {matrix: _declared_shape(matrix, len(states) + 1) for matrix in states.values()}
    shapes = shapes or {path: _declared_shape(path, 1)}
    if states and not {"spliced", "unspliced"} <= set(states):
        raise InputError(f"{path} needs both spliced.mtx and unspliced.mtx. Copy the other here.")
    lengths = next(iter(shapes.values()))
    obs = as_cells(read_list(_list_file(path, "barcodes"), lengths))
    var = as_features(read_list(listed := _list_file(path, "features"), lengths), listed)
    if "symbols" in files and len(names := read_list(files["symbols"], lengths)) == len(var):
        var = var.assign(gene_ids=var.index).set_axis(names.iloc[:, 0].tolist())
    # 10x has the features as rows; Parse, kb-python and alevin have the cells.
    is_by_cell = lengths != (len(obs), len(var))
    is_by_cell |= len(obs) == len(var) and bool(_CELL_ROWS.match(path.name))
    for matrix, shape in shapes.items():
        if shape[:: -1 if is_by_cell else 1] != (len(obs), len(var)):
            raise InputError(
                f"{matrix} has {shape[1]:,} features and {shape[0]:,} barcodes, but the lists "
                f"beside it have {len(var):,} and {len(obs):,}. Use the complete files of one run."
            )

    def counts(matrix: Path) -> sparse.csr_matrix:
        return as_csr(_stored(matrix) if is_by_cell else _stored(matrix).T)

    if has_three_values(path):
        return from_splice_states(_three_values(path, lengths), obs, var, spliced=spliced)
    if not states:
        return assemble(counts(path), obs, var, {}, {"notes": []})
    matrices = {name: counts(matrix) for name, matrix in states.items()}
    if ".mature" in states["spliced"].name and "ambiguous" in matrices:
        matrices["spliced"] += matrices.pop("ambiguous")  # as kb-python's authors do
    return from_splice_states(matrices, obs, var, spliced=spliced)


def read_barcodes(matrix: Path) -> list[str]:
    return as_cells(read_list(_list_file(matrix, "barcodes"))).index.tolist()


def _list_file(matrix: Path, role: str) -> Path:
    if found := companions(matrix).get(role):
        return found
    raise InputError(
        f"{matrix} has no {role}.tsv beside it. Keep the matrix, barcodes and features in one "
        "folder, with the same prefix to their names."
    )


def _declared_shape(path: Path, n_matrices: int) -> tuple[int, int]:
    with reading(path, "a Matrix Market file"):
        n_features, n_cells, n_entries, *_ = mminfo(str(path))
    shape = (n_features, n_cells) if _CELL_ROWS.match(path.name) else (n_cells, n_features)
    require_room(shape, _BYTES_PER_ENTRY * n_entries * n_matrices, path)
    return n_cells, n_features


def _three_values(path: Path, shape: tuple[int, int]) -> dict[str, sparse.csr_matrix]:
    with reading(path, "a Matrix Market file"):
        lines = pd.read_csv(path, sep=" ", comment="%", names=range(5))
        genes, cells, *values = lines[1:].to_numpy(np.float64).T
        if len(genes) != lines.iloc[0, 2] or np.isnan(values).any():
            raise ValueError("it is cut short")
        places = cells.astype(int) - 1, genes.astype(int) - 1
        matrices = (sparse.csr_matrix((v, places), shape, np.float32) for v in values)
        return dict(zip(SPLICE_STATES, map(as_csr, matrices), strict=True))


def _stored(path: Path) -> sparse.coo_array:
    with reading(path, "a Matrix Market file"), opener(path)(path, "rb") as file:
        return mmread(_WholeLines(file), spmatrix=False).astype(np.float32)


class _WholeLines:
    """SciPy's parser crashes the process at a zero byte, or at a last line that is not ended."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._end = file, io.BytesIO(b"\n")

    def read(self, size: int = -1) -> bytes:
        if b"\0" in (block := self._file.read(size)):
            raise ValueError("it holds bytes that are not text")
        return block or self._end.read(size)
