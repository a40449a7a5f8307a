"""Reading one sample, or those of a sheet or a folder, whatever it is that they count."""

from abc import ABC, abstractmethod
from pathlib import Path

import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import MAX_CATEGORIES
from cellweave.data.record import notes_of, record_of
from cellweave.io.formats.anndata_stores import is_zarr
from cellweave.io.formats.unreadable import blamed_on, reading, require_usable
from cellweave.io.samples.folders import FolderContents
from cellweave.io.samples.merging import merge_samples
from cellweave.io.samples.sheets import is_sheet, read_sheet

_MOST_LISTED = 50


class SampleReader(ABC):
    """The steps that differ between gene counts and junction counts."""

    features: str
    # The share of their features that two samples must have in common.
    min_shared: float
    # Whether a feature that a sample does not list had no reads there, or was not counted.
    unlisted_is_zero: bool

    @abstractmethod
    def find(self, folder: Path) -> FolderContents:
        """At least one sample, each with the form to read first."""

    @abstractmethod
    def read_sample(self, forms: list[Path]) -> AnnData:
        """The first of one sample's forms, with notes."""

    @abstractmethod
    def comparable(self, samples: dict[str, AnnData]) -> dict[str, AnnData]:
        """The samples, each with the same matrices under the same names."""

    def waiting(self, sample: AnnData, n_samples: int) -> AnnData:
        """The sample, as it is kept until all ``n_samples`` are read."""
        return sample

    def read(self, path: Path) -> AnnData:
        require_usable(path)
        with reading(path, "counts"):
            if not is_sheet(path):
                return self._read_path(path, may_be_several=True)
            sheet = read_sheet(path)
            _require_few(len(sheet.paths), path)
            samples = {}
            for name, place in sheet.paths.items():
                with blamed_on(f"Sample {name!r}"):
                    require_usable(place)
                    sample = self._read_path(place, may_be_several=False)
                samples[name] = self.waiting(sample, len(sheet.paths))
            return self._merge(samples, sheet.columns)

    def _read_path(self, path: Path, *, may_be_several: bool) -> AnnData:
        if not path.is_dir() or is_zarr(path):
            return self.read_sample([path])
        found = self.find(path)
        _require_few(len(found.samples), path)
        if len(found.samples) > 1 and not may_be_several:
            raise InputError(
                f"{path} holds several samples: {listing(found.samples)}. Give each its own row."
            )
        samples = {
            name: self.waiting(self.read_sample(forms), len(found.samples))
            for name, forms in found.samples.items()
        }
        first, *more = samples.values()
        adata = self._merge(samples, pd.DataFrame(index=list(samples))) if more else first
        unused = [form for forms in found.samples.values() for form in forms[1:]]
        for paths, reason in [(unused, "another form was read"), (found.others, "not samples")]:
            if paths:
                names = listing((p.relative_to(path).as_posix() for p in paths), _MOST_LISTED)
                record_of(adata)["notes"].append(f"Passed over ({reason}): {names}.")
        return adata

    def _merge(self, samples: dict[str, AnnData], columns: pd.DataFrame) -> AnnData:
        samples = self.comparable(samples)
        merged = merge_samples(
            samples, columns, self.features, self.min_shared, unlisted_is_zero=self.unlisted_is_zero
        )
        record_of(merged)["notes"] += [
            f"Sample {name!r}: {' '.join(notes_of(sample))}" for name, sample in samples.items()
        ]
        return merged


def _require_few(n_samples: int, source: Path) -> None:
    if n_samples > MAX_CATEGORIES:
        raise InputError(
            f"{source} has {n_samples:,} samples, and the limit is {MAX_CATEGORIES:,}. "
            "Merge them into fewer files."
        )
