"""Telling the formats of gene counts apart, and which form of a sample to prefer."""

import re
from pathlib import Path

import h5py
from anndata import AnnData

from cellweave.core.errors import InputError
from cellweave.data.record import RECORD
from cellweave.io.formats.anndata_stores import REMARKS, UNREAD, is_zarr, read_zarr
from cellweave.io.formats.cell_ranger import matrix_groups, read_cell_ranger_h5, side_by_side
from cellweave.io.formats.dense_table import is_count_table, read_count_table
from cellweave.io.formats.h5ad import read_h5ad
from cellweave.io.formats.loom import read_loom
from cellweave.io.formats.mtx import companions, has_three_values, read_mtx
from cellweave.io.formats.unreadable import ending, reading, require_usable
from cellweave.io.samples.folders import is_raw

FORMATS = "an h5ad, zarr, loom or .h5 file, an mtx folder, a table of counts or a sample sheet"
_ENDINGS = (".h5ad", ".h5mu", ".h5", ".hdf5", ".loom")
# Cell Ranger 1 and 2 write a subfolder for each genome.
_GENOMES = re.compile(r".*(filtered|raw)_gene_bc_matrices(_mex)?")
# STARsolo's matrices with multi-mapped reads, and those that are read with spliced.mtx.
_SECONDARY = re.compile(
    r"UniqueAndMult|umiDedup|unspliced|ambiguous|\.(nascent|total|cell|nucleus)\.mtx"
)


def holds_counts(path: Path) -> bool:
    """Whether an entry of a folder is a sample. A damaged one is, so that it is then refused."""
    if path.is_dir():
        return is_zarr(path) or bool(_genome_matrices(path))
    if ending(path) in (".h5", ".hdf5") and h5py.is_hdf5(path):
        return _hdf5_format(path) is not None
    if ending(path) == ".mtx":
        return not _SECONDARY.search(path.name)
    return ending(path) in _ENDINGS


def is_split(path: Path) -> bool:
    """Whether a sample is in a form that has spliced and unspliced counts."""
    if ending(path) != ".mtx":
        return ending(path) == ".loom"
    return "spliced" in companions(path) or ("Velocyto" in path.parts and has_three_values(path))


def preference(path: Path, *, spliced: bool) -> tuple[int, ...]:
    """Lower is better."""
    return (
        spliced and not is_split(path),
        spliced and ending(path) not in (".h5ad", ".zarr") and not is_split(path),
        is_raw(path),
        is_split(path),
        # CellBender leaves s1.h5, with every barcode, beside s1_filtered.h5.
        path.with_stem(f"{path.stem}_filtered").exists(),
        path.parent.parent.name.startswith("GeneFull"),
    )


def read_form(path: Path, *, spliced: bool) -> AnnData:
    """One matrix, with a fresh record of notes."""
    require_usable(path)
    if is_zarr(path):
        return _with_fresh_record(read_zarr(path, may_stream=True))
    if path.is_dir():
        matrices = _genome_matrices(path)
        return side_by_side({m.parent.name: read_mtx(m, spliced=False) for m in matrices})
    if ending(path) == ".mtx":
        return read_mtx(path, spliced=spliced)
    if is_count_table(path):
        return read_count_table(path)
    if path.suffix.lower() == ".gz":
        raise InputError(f"{path} is compressed. Unpack it with gunzip, and give {FORMATS}.")
    kind = (_hdf5_format(path) or ".h5") if h5py.is_hdf5(path) else ending(path)
    if kind in (".h5ad", ".h5mu"):
        return _with_fresh_record(read_h5ad(path, may_stream=True))
    if kind == ".loom":
        return read_loom(path, spliced=spliced)
    if kind in (".h5", ".hdf5"):
        return read_cell_ranger_h5(path)
    raise InputError(f"{path} is not in a format that cellweave reads. Give {FORMATS}.")


def _hdf5_format(path: Path) -> str | None:
    """By what the file holds, since all three are sometimes named .h5."""
    with reading(path, "an HDF5 file"), h5py.File(path, "r") as file:
        if "obs" in file or ending(path) == ".h5ad":
            return ".h5ad"
        return ".loom" if "row_attrs" in file else ".h5" if matrix_groups(file) else None


def _genome_matrices(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/matrix.mtx*")) if _GENOMES.fullmatch(folder.name) else []


def _with_fresh_record(adata: AnnData) -> AnnData:
    unread = ", ".join(map(repr, adata.uns.pop(UNREAD, [])))
    note = f"These elements cannot be read and are not needed, so they were left out: {unread}."
    adata.uns[RECORD] = {"notes": [note] * bool(unread) + adata.uns.pop(REMARKS, [])}
    return adata
