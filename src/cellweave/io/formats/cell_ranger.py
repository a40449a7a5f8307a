"""Cell Ranger's HDF5 matrices."""

from pathlib import Path

import h5py
import pandas as pd
from anndata import AnnData, concat

from cellweave.core.errors import InputError, listing
from cellweave.data.counts import as_csr
from cellweave.data.large.declared import declared_bytes, is_group, require_room
from cellweave.data.record import assemble
from cellweave.io.formats.anndata_stores import require_sound
from cellweave.io.formats.unreadable import reading


def matrix_groups(file: h5py.File) -> list[str]:
    """``matrix`` from version 3 on; before that, a group for each genome."""
    return [key for key in file if is_group(file[key]) and {"barcodes", "indptr"} <= set(file[key])]


def read_cell_ranger_h5(path: Path) -> AnnData:
    with reading(path, "a Cell Ranger .h5 file"):
        with h5py.File(path, "r") as file:
            if not (groups := matrix_groups(file)):
                raise InputError(
                    f"{path} holds no count matrix, only {listing(file)}. Give Cell Ranger's "
                    "filtered_feature_bc_matrix.h5, or an h5ad or loom file."
                )
            for group in groups:
                n_features, n_cells = map(int, file[group]["shape"][:2])
                require_room((n_cells, n_features), 1.5 * declared_bytes(file), path)

        import scanpy as sc  # slow to import, and the pipeline registry loads this module

        genomes = {}
        for group in groups:
            part = sc.io.read_10x_h5(
                path, genome=None if group == "matrix" else group, gex_only=False
            )
            require_sound(part.X)
            genomes[group] = assemble(as_csr(part.X), part.obs, part.var, {}, {"notes": []})
        return side_by_side(genomes)


def side_by_side(genomes: dict[str, AnnData]) -> AnnData:
    """One matrix from those that Cell Ranger 1 and 2 write for each genome."""
    if len(genomes) == 1:
        return next(iter(genomes.values()))
    var = pd.concat([part.var.assign(genome=name) for name, part in genomes.items()])
    joined = concat(genomes, axis="var", join="outer", index_unique=":")
    note = f"The genes of the genomes {listing(genomes)} are side by side; see var['genome']."
    return assemble(as_csr(joined.X), joined.obs, var, {}, {"notes": [note]})
