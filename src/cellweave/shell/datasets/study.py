"""The inputs of ``compare``, which takes over what its output folder already knows."""

from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from anndata import AnnData

from cellweave.data.columns import UNKNOWN
from cellweave.data.junctions.layers import EVENT
from cellweave.data.record import RECORD, record_of
from cellweave.io.gene_sets import read_gene_sets
from cellweave.io.junctions.reading import read_junctions
from cellweave.io.tables.names import read_cluster_names
from cellweave.methods.compare.simulation import simulate_study
from cellweave.shell.datasets.earlier import StoredDataset
from cellweave.shell.datasets.results import read_npz
from cellweave.shell.datasets.sources import CountsDataset, SourceDataset
from cellweave.shell.output_folder import results_in


def _input_of(filepath: str | None, output: str) -> str | None:
    return filepath or next((record.input for record in results_in(Path(output)).values()), None)


class StudyDataset(CountsDataset):
    """Gene counts or junction reads: the user's, or else those behind the results in ``output``."""

    def __init__(
        self,
        filepath: str | None,
        output: str,
        layer: str | None,
        *,
        junctions: bool,
        **options: Any,
    ) -> None:
        super().__init__(_input_of(filepath, output), **options)
        self._output, self._layer, self._junctions = Path(output), layer, junctions

    def load(self) -> AnnData:
        """Its record names the columns that the other pipelines in ``output`` were given."""
        adata = super().load()
        keys: dict[str, Any] = {}
        for name, record in sorted(results_in(self._output).items()):
            if name != "compare" and record.input == str(self.path):
                keys |= {k: v for k, v in (record.params or {}).items() if k.endswith("_key") and v}
        adata.uns[RECORD] = keys | record_of(adata)
        return adata

    def _read(self, path: Path) -> AnnData:
        has_events = False
        if path.is_file() and h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                has_events = f"var/{EVENT}" in file
        is_junctions = self._junctions or has_events
        return read_junctions(path, self._layer) if is_junctions else super()._read(path)

    def _demo(self) -> AnnData:
        adata = simulate_study()
        adata.uns[RECORD] = {"notes": [], "condition_key": "condition"}
        return adata


class StudyOriginDataset(SourceDataset[str | None]):
    """Where the study lies; None for demo data."""

    def __init__(self, source: str | None, output: str, **options: Any) -> None:
        super().__init__(None, **options)
        self._source = _input_of(source, output)

    def load(self) -> str | None:
        return self._source


class CleanedCellsDataset(StoredDataset[pd.DataFrame | None]):
    """``kept``, ``clusters`` and ``cluster_name`` by cell, if ``output`` holds a cleanup."""

    def __init__(self, output: str, **options: Any) -> None:
        self._arrays = Path(output, "cleanup", "confidence.npz")
        names = [Path(output, folder, "names.csv") for folder in ("rename", "cleanup")]
        super().__init__(str(next(filter(Path.exists, names), self._arrays)), **options)

    def files(self) -> list[Path]:
        return [self.path, self._arrays]

    def load(self) -> pd.DataFrame | None:
        if not self._arrays.exists():
            return None
        arrays = read_npz(self._arrays)
        cells = pd.DataFrame(
            {key: arrays[key] for key in ("kept", "clusters")}, arrays["obs_names"]
        )
        if self.path != self._arrays:
            names = read_cluster_names(self.path).names
            cells["cluster_name"] = cells["clusters"].map(names).fillna(UNKNOWN)
        return cells


class GeneSetsDataset(SourceDataset[dict[str, list[str]] | None]):
    def load(self) -> dict[str, list[str]] | None:
        return None if self.path is None else read_gene_sets(self.path)
