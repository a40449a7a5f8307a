"""The base of every file that a pipeline writes."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset

from cellweave.core.errors import CellweaveError, InputError
from cellweave.io.atomic import replacing
from cellweave.shell.provenance import RUN_FILE, Provenance


class ResultDataset[T](AbstractDataset[T, T]):
    """``<output>/<pipeline>/<file>``, written atomically."""

    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.final_path = Path(filepath)
        self._staging: Path | None = None
        self.metadata = metadata
        self._saved: T | None = None
        # Whether a run reads it without having written it.
        self.is_run_input = False

    @property
    def pipeline(self) -> str:
        return self.final_path.parent.name

    @property
    def path(self) -> Path:
        if self._staging is None:
            return self.final_path
        return self._staging / self.pipeline / self.final_path.name

    @contextmanager
    def staged_in(self, folder: Path) -> Iterator[None]:
        """Write under ``folder``, and hand what is saved to later nodes without reading it back."""
        self._staging = folder
        try:
            yield
        finally:
            self._staging = self._saved = None

    def load(self) -> T:
        if self._saved is not None:
            return self._saved
        self.check()
        return self._read(self.path) if self.path.exists() else self._empty()  # type: ignore[return-value]

    def check(self) -> None:
        if not (self.path.exists() or self.was_empty()):
            raise InputError(f"{self.path} does not exist. Run the {self.pipeline} pipeline first.")

    def was_empty(self) -> bool:
        """Whether it is an optional result, and the last run had no need to write it."""
        folder = self.final_path.parent
        if self._empty() is None or not (folder / RUN_FILE).exists():
            return False
        return self.final_path.name not in Provenance.read(folder).file_digests

    def save(self, data: T) -> None:
        if not self._is_empty(data):
            try:
                with replacing(self.path) as temporary:
                    self._write(data, temporary)
            except (OSError, RuntimeError) as error:
                raise CellweaveError(
                    f"{self.final_path} cannot be written: {error.__cause__ or error}. Earlier "
                    "results are untouched. Free some space, and the same command goes on."
                ) from None
        if self._staging is not None:
            self._saved = data

    @abstractmethod
    def _read(self, path: Path) -> T: ...

    @abstractmethod
    def _write(self, data: T, path: Path) -> None: ...

    def _empty(self) -> T | None:
        """For an optional result, what stands for no file."""
        return None

    def _is_empty(self, data: T) -> bool:
        """Whether ``data`` is an optional result that needs no file."""
        return False

    def _exists(self) -> bool:
        return self.path.exists()

    def _release(self) -> None:
        self._saved = None

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.final_path}
