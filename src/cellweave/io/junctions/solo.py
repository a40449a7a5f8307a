"""STARsolo's junction matrix, cut down to the barcodes that it called as cells."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_shape
from cellweave.data.junctions.layers import ungrouped_counts
from cellweave.data.record import assemble
from cellweave.io.junctions.tables import (
    STAR,
    describe_introns,
    holds_junctions,
    opened,
    read_table,
)

_CHUNK_LINES = 2**20
_CURE = "Junction counts are in Solo.out/SJ, if STARsolo ran with --soloFeatures Gene SJ."


def find_solo_matrix(folder: Path) -> Path | None:
    """The folder of the junction matrix at or under ``folder``, if this is STARsolo's output."""
    runs = sorted(folder.glob("*Solo.out"))
    if len(runs) > 1:
        raise InputError(f"{folder} holds several STARsolo runs: {listing(r.name for r in runs)}.")
    top = runs[0] if runs else folder
    for place in (top / "SJ" / "raw", top / "raw", top):
        if _file(place, "matrix.mtx").exists():
            return place.resolve()
        if forms := sorted(path.name for path in place.glob("umiDedup-*.mtx*")):
            raise InputError(
                f"{place} has a matrix for each --soloUMIdedup type: {listing(forms)}. Copy the "
                "one to use to matrix.mtx, or to matrix.mtx.gz if it is gzipped."
            )
    if runs or (top / "SJ" / "raw").is_dir() or any(top.glob("Gene*/raw")):
        raise InputError(f"{top} has no SJ/raw/matrix.mtx. {_CURE}")
    return None


def read_solo(raw: Path) -> AnnData:
    features = _features_file(raw)
    table = read_table(features) if holds_junctions(features) else None
    if table is None or table.tool != STAR:
        raise InputError(
            f"{features} does not list junctions; gene counts cannot be used for splicing. {_CURE}"
        )
    barcodes, called = _barcodes(_file(raw, "barcodes.tsv")), _called_cells_file(raw)
    cells = _barcodes(called)
    rows = barcodes.get_indexer(cells)
    if (rows < 0).any():
        raise InputError(
            f"{called} lists cells that {raw} lacks: {listing(cells[rows < 0], 3)}. "
            "They must come from one STARsolo run."
        )
    path = _file(raw, "matrix.mtx")
    matrix = _read_matrix(path, rows, len(barcodes), len(table.rows))
    notes = [
        f"Read {len(table.rows):,} junctions from STARsolo, for the {len(cells):,} of "
        f"{len(barcodes):,} barcodes that {called.parents[1].name}/filtered lists as cells."
    ]
    if features.parent != raw:
        notes.append(f"The junctions' names are from {features.name}, in place of features.tsv.")
    obs, var = pd.DataFrame(index=cells), describe_introns(table.rows)
    adata = assemble(matrix, obs, var, {}, {"notes": notes})
    try:
        adata.X = ungrouped_counts(adata)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return adata


def _read_matrix(
    path: Path, cells: np.ndarray, n_barcodes: int, n_junctions: int
) -> sparse.csr_matrix:
    """The rows of ``cells``, without ever holding the far more numerous empty droplets."""
    row_of = np.full(n_barcodes, -1, dtype=np.int32)
    row_of[cells] = np.arange(len(cells))
    parts, n_entries = [], 0
    with opened(path) as file:
        sizes = next((line for line in file if line.strip() and not line.startswith("%")), "")
        if not re.fullmatch(r"\s*\d+\s+\d+\s+\d+\s*", sizes):
            raise ValueError("it does not begin as a Matrix Market file does")
        *shape, expected = map(int, sizes.split())
        require_shape(shape[1], shape[0], path)
        if shape != [n_junctions, n_barcodes]:
            raise ValueError(
                f"it has {shape[0]:,} junctions and {shape[1]:,} barcodes, but the lists beside "
                f"it have {n_junctions:,} and {n_barcodes:,}"
            )
        for chunk in pd.read_csv(file, sep=r"\s+", header=None, chunksize=_CHUNK_LINES):
            entries = chunk.to_numpy(float)
            if chunk.shape[1] != 3 or np.isnan(entries).any() or chunk.dtypes.eq(bool).any():
                raise ValueError("a line does not have three numbers")
            places = entries[:, :2]
            if ((places < 1) | (places > shape) | (places != np.rint(places))).any():
                raise ValueError("an entry lies outside the matrix")
            junction, barcode = places.T.astype(np.int32) - 1
            called = row_of[barcode] >= 0
            parts.append((entries[called, 2], row_of[barcode[called]], junction[called]))
            n_entries += len(entries)
        if n_entries != expected:
            raise ValueError(f"it has {n_entries:,} of the {expected:,} entries that it announces")
    reads, row, column = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_matrix((reads, (row, column)), shape=(len(cells), n_junctions))


def _file(folder: Path, name: str) -> Path:
    zipped = folder / f"{name}.gz"
    return zipped if zipped.exists() and not (folder / name).exists() else folder / name


def _features_file(raw: Path) -> Path:
    """STAR links features.tsv to SJ.out.tab by an absolute path, which breaks on a move."""
    link, solo = _file(raw, "features.tsv"), raw.parent.parent
    names = [link.readlink().name] if link.is_symlink() else []
    names += [solo.name.removesuffix("Solo.out") + "SJ.out.tab", "SJ.out.tab"]
    # Only the SJ matrix may borrow that file. Cell Ranger 2 calls its features genes.tsv.
    stand_ins = [_file(solo.parent, name) for name in names] if raw.parent.name == "SJ" else []
    for path in (link, _file(raw, "genes.tsv"), *stand_ins):
        if path.exists():
            return path
    raise InputError(
        f"{link} is missing or a broken link, and there is no SJ.out.tab in {solo.parent}. "
        "Copy the run's SJ.out.tab in its place."
    )


def _called_cells_file(raw: Path) -> Path:
    solo = raw.parent.parent
    for folder in sorted(solo.glob("Gene*/filtered")):
        if (path := _file(folder, "barcodes.tsv")).exists():
            return path
    raise InputError(
        f"{raw} includes empty droplets, and {solo / 'Gene' / 'filtered' / 'barcodes.tsv'} is not "
        "there to tell the cells. Copy it from the STARsolo run, or list your own cells in it."
    )


def _barcodes(path: Path) -> pd.Index:
    with opened(path) as file:
        barcodes = pd.Index(file.read().split())
    if barcodes.empty:
        raise InputError(f"{path} lists no barcodes.")
    if not barcodes.is_unique:
        raise InputError(f"{path} repeats {listing(barcodes[barcodes.duplicated()], 3)}.")
    return barcodes
