"""The user's own files, which are only ever read."""

import json
import logging
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from anndata import AnnData
from kedro.io import AbstractDataset, DatasetError

from cellweave.core.errors import InputError
from cellweave.data.columns import DEFAULT_BATCH_KEY
from cellweave.data.markers import MarkerPanel
from cellweave.data.record import RECORD, notes_of
from cellweave.io.formats.anndata_stores import has_expression
from cellweave.io.junctions.reading import read_junctions
from cellweave.io.markers import read_markers
from cellweave.io.reading import input_files, read_counts
from cellweave.io.tables.cell_table import read_cell_table
from cellweave.io.tables.names import NameTable, read_cluster_names, read_type_markers
from cellweave.methods.hvae.simulation import simulate_demo
from cellweave.methods.splicing.params import NO_EXPRESSION
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.shell.datasets.previews import JSONPreview

logger = logging.getLogger(__name__)


class SourceDataset[T](AbstractDataset[NoReturn, T]):
    """A file that has a built-in stand-in for when ``filepath`` is None."""

    # Whether the run writes what it reads here to its results again, so that they may replace it.
    is_rewritten = False

    def __init__(self, filepath: str | None, metadata: dict[str, Any] | None = None) -> None:
        self.path = None if filepath is None else Path(filepath)
        self.metadata = metadata

    def check(self) -> None:
        """Refuse, before the run starts, what is plainly not there."""
        if self.path is not None and not self.path.is_file():
            problem = "is a folder, not a file" if self.path.is_dir() else "does not exist"
            raise InputError(f"{self.path} {problem}.")

    def files(self) -> list[Path]:
        """The files and folders that loading may open."""
        return [] if self.path is None else [self.path]

    def save(self, data: NoReturn) -> None:
        raise DatasetError(f"{type(self).__name__} is read-only.")

    def preview(self) -> JSONPreview:
        """Where it lies. Reading it could take minutes."""
        sizes = {
            str(f): f"{f.stat().st_size:,} bytes" if f.is_file() else "folder"
            for f in self.files()
            if f.exists()
        }
        return JSONPreview(json.dumps(sizes or {"file": "none was given in --params"}))

    def _exists(self) -> bool:
        return self.path is None or self.path.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.path}


class CountsDataset(SourceDataset[AnnData]):
    """With ``is_query``, the demo data is cells that the other pipelines' demo data lacks."""

    def __init__(
        self,
        filepath: str | None,
        metadata: dict[str, Any] | None = None,
        *,
        is_query: bool = False,
    ) -> None:
        super().__init__(filepath, metadata)
        self._is_query = is_query

    def check(self) -> None:
        self.files()

    def files(self) -> list[Path]:
        return [] if self.path is None else input_files(self.path)

    def load(self) -> AnnData:
        if self.path is None:
            logger.info("No input was given, so this run uses simulated demo data.")
            return self._demo()
        logger.info("Reading %s", self.path)
        adata = self._read(self.path)
        for note in notes_of(adata):
            logger.info("%s", note)
        return adata

    def _read(self, path: Path) -> AnnData:
        return read_counts(path)

    def _demo(self) -> AnnData:
        return simulate_demo(read_markers().names, query=self._is_query)


class SplicingCountsDataset(CountsDataset):
    """The demo data then has spliced and unspliced layers."""

    def _read(self, path: Path) -> AnnData:
        return read_counts(path, spliced=True)

    def _demo(self) -> AnnData:
        return simulate_velocity(cells_seed=int(self._is_query))


class JunctionsDataset(CountsDataset):
    """Junction reads, from a file or an aligner's folder."""

    def __init__(self, counts_layer: str | None, **options: Any) -> None:
        super().__init__(**options)
        self._counts_layer = counts_layer

    def _read(self, path: Path) -> AnnData:
        return read_junctions(path, self._counts_layer)

    def _demo(self) -> AnnData:
        adata = simulate_splicing(cells_seed=int(self._is_query))
        adata.obs = adata.obs.rename(columns={"sample": DEFAULT_BATCH_KEY})
        adata.uns[RECORD] = {"notes": []}
        return adata


class GeneCountsDataset(SourceDataset[AnnData | None]):
    """Gene counts for a file of ``junctions``: its own if it is a MuData, unless this is none."""

    def __init__(self, filepath: str | None, junctions: str | None, **options: Any) -> None:
        super().__init__(None if filepath == NO_EXPRESSION else filepath, **options)
        self._mudata = Path(junctions) if junctions and filepath is None else None

    def check(self) -> None:
        self.files()

    def files(self) -> list[Path]:
        return [] if self.path is None else input_files(self.path)

    def load(self) -> AnnData | None:
        path = self.path or (
            self._mudata if self._mudata and has_expression(self._mudata) else None
        )
        return None if path is None else read_counts(path)


class CellTableDataset(SourceDataset[pd.DataFrame | None]):
    def load(self) -> pd.DataFrame | None:
        return None if self.path is None else read_cell_table(self.path)


class MarkerDataset(SourceDataset[MarkerPanel]):
    def load(self) -> MarkerPanel:
        return read_markers(self.path)


class TypeMarkersDataset(SourceDataset[pd.DataFrame | None]):
    def load(self) -> pd.DataFrame | None:
        return None if self.path is None else read_type_markers(self.path)


class ClusterNamesDataset(SourceDataset[NameTable]):
    """``clusters`` is the file of the clusters that it names."""

    # It may be cleanup's own names.csv, edited where it lies.
    is_rewritten = True

    def __init__(self, clusters: str, **options: Any) -> None:
        super().__init__(**options)
        self._clusters = Path(clusters)

    def check(self) -> None:
        if self.path is None:
            raise InputError("Set cluster_names to a table of clusters and names.")
        super().check()

    def load(self) -> NameTable:
        table = read_cluster_names(path := Path(str(self.path)))
        if table.stamp is None and path.stat().st_mtime < self._clusters.stat().st_mtime:
            raise InputError(
                f"{path} is older than the clusters, which may have changed since. Check its names "
                "against the report, and save it again."
            )
        return table
