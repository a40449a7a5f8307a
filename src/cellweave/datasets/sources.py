"""The user's own files, which are only ever read."""

import logging
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from anndata import AnnData
from kedro.io import AbstractDataset, DatasetError

from cellweave.inputs.h5ad import read_h5ad
from cellweave.inputs.markers import MarkerPanel, read_markers
from cellweave.methods.hvae.simulation import simulate_batches

logger = logging.getLogger(__name__)

T = TypeVar("T")


class SourceDataset(AbstractDataset[NoReturn, T]):
    """A file that has a built-in stand-in for when ``filepath`` is None."""

    def __init__(self, filepath: str | None, metadata: dict[str, Any] | None = None) -> None:
        self.path = None if filepath is None else Path(filepath)
        self.metadata = metadata

    def save(self, data: NoReturn) -> None:
        raise DatasetError(f"{type(self).__name__} is read-only.")

    def _exists(self) -> bool:
        return self.path is None or self.path.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.path}


class CountsDataset(SourceDataset[AnnData]):
    def load(self) -> AnnData:
        if self.path is None:
            logger.info("No input was given, so this run uses simulated demo data.")
            return simulate_batches(markers=read_markers().names)
        logger.info("Reading %s", self.path)
        return read_h5ad(self.path)


class MarkerDataset(SourceDataset[MarkerPanel]):
    def load(self) -> MarkerPanel:
        return read_markers(self.path)
