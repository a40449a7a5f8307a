"""``run.json``: what a pipeline's results were made from."""

import hashlib
import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from cellweave.core.errors import InputError
from cellweave.io.atomic import replacing

RUN_FILE = "run.json"
# In an output folder: what is under way, and what later runs have set aside.
WORK, OUTDATED = ".cellweave", "outdated"
# An aligner's folder also holds these, which are large and never read.
_UNREAD = re.compile(r"\.(bam|bai|cram|crai|sam|cloupe|f(ast)?q(\.gz)?)$|^molecule_info\.h5$", re.I)


class Provenance(BaseModel):
    input: str | None
    input_sha256: str | None
    # A digest of the files and parameters behind this pipeline, and behind each that it built on.
    fingerprints: dict[str, str]
    # What a partial run takes over, and checks: the parameters, and each file that was read.
    params: dict[str, Any] | None = None
    sources: dict[str, str] = {}
    file_digests: dict[str, str] = {}
    version: str | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / RUN_FILE).read_bytes())
        except ValidationError:
            raise InputError(
                f"{folder / RUN_FILE} is not cellweave's. Move that folder, or change output."
            ) from None

    def write(self, folder: Path) -> None:
        record = self.model_copy(
            update={"file_digests": _digests(folder), "version": version("cellweave")}
        )
        with replacing(folder / RUN_FILE) as temporary:
            temporary.write_text(record.model_dump_json(indent=2), encoding="utf-8")

    def has_input_of(self, other: Self) -> bool:
        """A file that was moved, or edited where it lies, is still the same input."""
        return self.input == other.input or self.input_sha256 == other.input_sha256

    def is_outdated_by(self, newer: dict[str, Self]) -> bool:
        return any(
            self.input_sha256 != new.input_sha256
            or self.fingerprints.get(name) not in (None, new.fingerprints[name])
            for name, new in newer.items()
        )

    def stands_for(self, new: Self, folder: Path) -> bool:
        """Whether ``folder`` holds, untouched, just what the ``new`` run would write there."""
        was, now = (
            record.model_dump(exclude={"file_digests", "version"}) for record in (self, new)
        )
        is_same = was == now and self.version == version("cellweave")
        return is_same and _digests(folder) == self.file_digests

    def gives_way_to(self, new: Self, folder: Path) -> bool:
        """Whether ``folder`` may go: it can be made again, and holds nothing of the user's."""
        present = _digests(folder)
        is_made_again = (
            self.input_sha256 == new.input_sha256 and present.keys() <= new.file_digests.keys()
        )
        return is_made_again and present.items() <= self.file_digests.items()


def sha256_of(paths: list[Path]) -> str:
    """A file's own digest, or one of the names and contents of several files and folders."""
    first, *others = paths
    if first.is_file() and not others:
        with first.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digests = [
        (str(file.relative_to(path)), sha256_of([file]))
        for path in paths
        for file in [path, *sorted(path.rglob("*"))]
        if file.is_file() and not _UNREAD.search(file.name)
    ]
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def _digests(folder: Path) -> dict[str, str]:
    return {path.name: sha256_of([path]) for path in folder.iterdir() if path.name != RUN_FILE}
