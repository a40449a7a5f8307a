"""The results of earlier runs, which later pipelines read and never change."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.record import Arrays
from cellweave.io.checkpoint import MODEL_FILE, Checkpoint
from cellweave.shell.datasets.results import read_npz, read_with_counts
from cellweave.shell.datasets.sources import SourceDataset
from cellweave.shell.provenance import Provenance

_EMBEDDING = "embedding.npz"
_EMBEDDING_KEYS = {"embedding", "batches", "labels", "obs_names"}


@dataclass(frozen=True)
class Reference:
    """A model, and what lies beside it if it came from a pipeline."""

    checkpoint: Checkpoint
    embedding: Arrays | None
    evaluation: Arrays | None


class ReferenceDataset(SourceDataset[Reference]):
    """``filepath`` is an output folder, ``pipeline``'s folder in one, or a model's file."""

    def __init__(
        self, filepath: str | None, pipeline: str, metadata: dict[str, Any] | None = None
    ) -> None:
        super().__init__(filepath, metadata)
        self._pipeline, self._given = pipeline, self.path
        if self.path is not None and not self.path.is_file():
            own_folder = (self.path / MODEL_FILE).exists()
            self.path = (self.path if own_folder else self.path / pipeline) / MODEL_FILE

    def check(self) -> None:
        if self.path is None:
            raise InputError(f"Set reference to the output folder of a {self._pipeline} run.")
        if not self.path.exists():
            raise InputError(
                f"{self._given} holds no {self._pipeline} model. Set reference to the output of "
                f"kedro run --pipeline {self._pipeline}."
            )

    def load(self) -> Reference:
        path = Path(str(self.path))
        beside = [path.with_name(name) for name in (_EMBEDDING, "evaluation.npz")]
        # What lies beside a file of another name may be another model's.
        arrays = [read_npz(p) if path.name == MODEL_FILE and p.exists() else None for p in beside]
        return Reference(Checkpoint.read(path), *arrays)


class StoredModelDataset(ReferenceDataset):
    """A model that a run can do without. It may lie in the run's own output."""

    is_rewritten = True

    def check(self) -> None:
        if self.path is not None:
            super().check()

    def load(self) -> Reference | None:  # type: ignore[override]
        return None if self.path is None else super().load()


class StoredDataset[T](SourceDataset[T]):
    """A file that another pipeline may have left in this run's output folder."""

    path: Path

    def check(self) -> None:
        pass


class EmbeddingDataset(StoredDataset[Arrays]):
    def check(self) -> None:
        if not self.path.exists():
            folder = self.path.parent
            raise InputError(
                f"{folder.parent} holds no {folder.name} embedding. Set output to a folder that "
                f"does, or first run: kedro run --pipeline {folder.name} --params "
                f"input=<your file>,output={folder.parent}"
            )

    def load(self) -> Arrays:
        arrays = read_npz(self.path)
        if absent := _EMBEDDING_KEYS - arrays.keys():
            raise InputError(f"{self.path} lacks {listing(sorted(absent))}.")
        embedding = arrays.pop("embedding")
        names = {key: arrays[key].astype(str) for key in _EMBEDDING_KEYS - {"embedding"}}
        is_table = embedding.ndim == 2 and embedding.dtype.kind in "fiu"
        if not is_table or {values.shape for values in names.values()} != {embedding.shape[:1]}:
            raise InputError(
                f"{self.path} does not hold one row of numbers and names for each cell."
            )
        return {"embedding": embedding, **names}


class OptionalEmbeddingDataset(EmbeddingDataset):
    """None where no option asks for it, or the user's own file is to hold it."""

    def __init__(self, filepath: str, wanted: str | None, **options: Any) -> None:
        super().__init__(filepath if wanted == "X_hvae" else None, **options)

    def check(self) -> None:
        pass

    def load(self) -> Arrays | None:  # type: ignore[override]
        return super().load() if self.path and self.path.exists() else None


class OriginDataset(StoredDataset[str | None]):
    """The input that an earlier result's ``run.json`` names; None for demo data."""

    def load(self) -> str | None:
        folder = self.path.parent
        return Provenance.read(folder).input if self.path.exists() else str(folder)


class EmbeddedCellsDataset(StoredDataset[AnnData | None]):
    """The ``cells.h5ad`` beside an embedding, if there is one, with its streamed counts."""

    def load(self) -> AnnData | None:
        return read_with_counts(self.path) if self.path.exists() else None
