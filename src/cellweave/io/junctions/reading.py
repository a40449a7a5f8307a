"""Opening junction counts in whichever form the user has them."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.junctions.layers import EVENT
from cellweave.io.formats.anndata_stores import is_zarr
from cellweave.io.formats.unreadable import require_usable
from cellweave.io.junctions.folders import read_cell_folder
from cellweave.io.junctions.solo import find_solo_matrix, read_solo
from cellweave.io.junctions.stores import read_stored
from cellweave.io.junctions.tables import holds_junctions
from cellweave.io.samples.folders import FolderContents, find_samples
from cellweave.io.samples.reader import SampleReader


def read_junctions(path: Path, counts_layer: str | None = None) -> AnnData:
    """Checked junction reads in X, from h5ad, h5mu, zarr, STARsolo's output or per-cell files.

    A sample sheet or a folder gives several samples. Aligner output comes unfiltered and without
    events: see ``group_into_events``.
    """
    return _JunctionReader(counts_layer).read(Path(path))


@dataclass(frozen=True)
class _JunctionReader(SampleReader):
    counts_layer: str | None
    features = "junctions"
    # Most junctions that an aligner lists are rare, and so peculiar to one sample.
    min_shared = 0.05
    unlisted_is_zero = True

    def find(self, folder: Path) -> FolderContents:
        found = find_samples(folder, lambda path: _is_run(path) or _is_stored(path))
        has_runs = any(_is_run(form) for forms in found.samples.values() for form in forms)
        if not found.samples or (not has_runs and any(map(_holds_cell_files, found.others))):
            return FolderContents({folder.name: [folder]}, [])
        return found

    def read_sample(self, forms: list[Path]) -> AnnData:
        path = forms[0]
        require_usable(path)
        if not path.is_dir() or is_zarr(path):
            return read_stored(path, self.counts_layer)
        if self.counts_layer not in (None, "X"):
            raise InputError(
                f"{path} is a folder, so it has no layer {self.counts_layer!r}. Unset counts_layer."
            )
        solo = find_solo_matrix(path)
        return read_solo(solo) if solo else read_cell_folder(path)

    def comparable(self, samples: dict[str, AnnData]) -> dict[str, AnnData]:
        """Events that were formed for each sample alone mean nothing across samples."""
        events = [
            sample.var[EVENT].astype(str) for sample in samples.values() if EVENT in sample.var
        ]
        if events and (
            len(events) < len(samples) or pd.concat(events).groupby(level=0).nunique().max() > 1
        ):
            raise InputError(
                f"The samples {listing(samples)} do not put their junctions in the same events. "
                f"Give all the same var[{EVENT!r}], or remove it and keep chrom, start and end."
            )
        return samples


def _is_run(path: Path) -> bool:
    return path.name.endswith("Solo.out") and path.is_dir()


def _is_stored(path: Path) -> bool:
    return path.suffix.lower() in (".h5ad", ".h5mu") or is_zarr(path)


def _holds_cell_files(path: Path) -> bool:
    return any(map(holds_junctions, path.iterdir() if path.is_dir() else [path]))
