"""The table's simulated files. No default was chosen on their seeds or shapes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anndata as ad

from benchmarks.large_files import write_counts
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity

Kind = Literal["counts", "layers", "junctions"]
SIZES = {"small": 2000, "large": 20_000}
_SEED = 700


@dataclass(frozen=True)
class Inputs:
    """Cells to train on, and half as many new ones. Each file is written when first asked for."""

    root: Path
    size: str

    @property
    def folder(self) -> Path:
        return self.root / self.size

    def path(self, kind: Kind, *, new: bool = False) -> Path:
        paths = [self.folder / f"{age}{kind}.h5ad" for age in ("", "new_")]
        if not paths[-1].exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            n_cells = SIZES[self.size]
            adata = self._simulate(kind, n_cells * 3 // 2)
            adata[:n_cells].copy().write_h5ad(paths[0])
            adata[n_cells:].copy().write_h5ad(paths[1])
        return paths[new]

    def read(self, kind: Kind, *, new: bool = False) -> ad.AnnData:
        return ad.read_h5ad(self.path(kind, new=new))

    def _simulate(self, kind: Kind, n_cells: int) -> ad.AnnData:
        if kind == "junctions":
            return simulate_splicing(
                n_cells, 1200, n_types=5, n_samples=8, observed=0.15, seed=_SEED
            )
        if kind == "layers":
            adata = simulate_velocity(n_cells, 400, n_branches=2, seed=_SEED)
            del adata.layers["true_velocity"]
            return adata
        # The file is sorted by batch, so the new cells are those of the last two.
        write_counts(whole := self.folder / "whole.h5ad", n_cells, 14_000, n_types=9, n_batches=6)
        return ad.read_h5ad(whole)
