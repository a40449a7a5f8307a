"""A Matrix Market file with its lists of barcodes and features: Cell Ranger, STARsolo and GEO."""

import io
import re
from itertools import product
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.io import mminfo, mmread

from cellweave.errors import InputError, listing
from cellweave.inputs.counts import as_csr
from cellweave.inputs.formats.spliced import SPLICE_STATES, from_splice_states
from cellweave.inputs.formats.unreadable import reading
from cellweave.inputs.large.declared import require_room
from cellweave.inputs.record import assemble
from cellweave.inputs.tables.text import opener, plain, read_text, split_rows

_NAME = re.compile(
    r"(?:(.*)(matrix|unspliced|(?<!un)spliced|ambiguous|counts)(.*)|(.*))\.mtx(?:\.gz)?", re.I
)
_HEADING = re.compile(r"x|v1|(cell|barcode|gene|feature)s?(id|name)?s?|id")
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
    wanted = dict.fromkeys(("barcodes", "features", "genes"), (".tsv", ".txt"))
    sisters = dict.fromkeys(SPLICE_STATES if kind in SPLICE_STATES else (), (".mtx",))
    found: dict[str, Path] = {}
    for word, endings in [*wanted.items(), *sisters.items()]:
        for gap, end, zipped in product(("",) if kind else ("_", "."), endings, ("", ".gz")):
            if (path := matrix.with_name(f"{before}{gap}{word}{after}{end}{zipped}")).is_file():
                found.setdefault(word, path)
    return found


def read_mtx(path: Path, *, spliced: bool) -> AnnData:
    files = companions(path)
    states = {name: files[name] for name in SPLICE_STATES if name in files}
    shapes = {matrix: _declared_shape(matrix, len(states) + 1) for matrix in states.values()}
    shapes = shapes or {path: _declared_shape(path, 1)}
    if states and not {"spliced", "unspliced"} <= set(states):
        raise InputError(f"{path} needs both spliced.mtx and unspliced.mtx. Copy the other here.")
    obs = pd.DataFrame(index=read_barcodes(path))
    var = _features(_list_file(path, "features", "genes"))
    for matrix, shape in shapes.items():
        if shape != (len(obs), len(var)):
            raise InputError(
                f"{matrix} has {shape[1]:,} features and {shape[0]:,} barcodes, but the lists "
                f"beside it have {len(var):,} and {len(obs):,}. Use the complete files of one run, "
                "with features as the matrix's rows."
            )
    if states:
        matrices = {name: _counts(matrix) for name, matrix in states.items()}
        return from_splice_states(matrices, obs, var, spliced=spliced)
    return assemble(_counts(path), obs, var, {}, {"notes": []})


def read_barcodes(matrix: Path) -> list[str]:
    return [row[0] for row in _rows(_list_file(matrix, "barcodes"))]


def _list_file(matrix: Path, *words: str) -> Path:
    files = companions(matrix)
    if found := [files[word] for word in words if word in files]:
        return found[0]
    raise InputError(
        f"{matrix} has no {words[0]}.tsv beside it. Keep the matrix, barcodes and features in one "
        "folder, with the same prefix to their names."
    )


def _declared_shape(path: Path, n_matrices: int) -> tuple[int, int]:
    with reading(path, "a Matrix Market file"):
        n_features, n_cells, n_entries, *_ = mminfo(str(path))
    require_room((n_cells, n_features), _BYTES_PER_ENTRY * n_entries * n_matrices, path)
    return n_cells, n_features


def _counts(path: Path) -> sparse.csr_matrix:
    with reading(path, "a Matrix Market file"), opener(path)(path, "rb") as file:
        return as_csr(mmread(_WholeLines(file), spmatrix=False).T.astype(np.float32))


class _WholeLines:
    """SciPy's parser crashes the process at a zero byte, or at a last line that is not ended."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._end = file, io.BytesIO(b"\n")

    def read(self, size: int = -1) -> bytes:
        if b"\0" in (block := self._file.read(size)):
            raise ValueError("it holds bytes that are not text")
        return block or self._end.read(size)


def _rows(path: Path) -> list[list[str]]:
    with reading(path, "a list of names"):
        rows = list(split_rows(read_text(path), "\t"))
    return rows[1:] if rows and _HEADING.fullmatch(plain(rows[0][0])) else rows


def _features(path: Path) -> pd.DataFrame:
    """Ids, symbols and types; a list of one column has only names."""
    rows = _rows(path)
    if rows and len(rows[0]) == 9 and all(field.isdigit() for field in rows[0][1:]):
        raise InputError(
            f"{path} lists junctions ({listing(rows[0], 3)}), not genes. Give Solo.out/Gene, or "
            "run the splice_vae pipeline."
        )
    names = [(row[1:2] or row)[0] or row[0] for row in rows]
    width = min(map(len, rows), default=0)
    columns = {"gene_ids": 0, "feature_types": 2} if width > 2 else {"gene_ids": 0}
    values = {name: [row[i] for row in rows] for name, i in columns.items() if width > 1}
    return pd.DataFrame(values, index=names)
