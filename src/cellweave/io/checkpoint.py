"""The checkpoint format: safetensors, with one JSON document in its header."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cellweave.core.errors import InputError

FORMAT_VERSION = 2
MODEL_FILE = "model.safetensors"
_HEADER_KEY = "cellweave"
_CHECKSUM = "crc32"
# Options that format 1 did not store, with the values that its models had.
_FORMAT_1_OPTIONS = {
    "HVAE": {"alignment": "assumed", "input_depth": 10_000.0, "muon_factor": 0.0},
    "SimCLR": {"linear_heads": False},
    "EDDISPLICE": {"align_batches": False},
}


@dataclass(frozen=True)
class Checkpoint:
    """A model's weights, and all else that is needed to apply it without its training data."""

    model: str
    tensors: dict[str, np.ndarray]
    metadata: dict[str, Any]
    # For messages.
    source: str = field(default="This checkpoint", compare=False)

    def require_model(self, name: str) -> None:
        if self.model != name:
            raise InputError(f"{self.source} holds a model of class {self.model}, not {name}.")

    def to_bytes(self) -> bytes:
        header = {"format_version": FORMAT_VERSION, "model": self.model, **self.metadata}
        header[_CHECKSUM] = _checksum(self.tensors)
        # safetensors writes an array's memory as it lies.
        tensors = {name: np.asarray(values, order="C") for name, values in self.tensors.items()}
        return save(tensors, {_HEADER_KEY: json.dumps(header)})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        if not path.is_file():
            raise InputError(f"There is no model at {path}.")
        try:
            with safe_open(path, "numpy") as file:
                header = (file.metadata() or {}).get(_HEADER_KEY)
                if header is None:
                    raise InputError(f"{path} is a safetensors file, but not a cellweave model.")
                metadata = json.loads(header)
                if (version := metadata.pop("format_version")) > FORMAT_VERSION:
                    raise InputError(
                        f"{path} has the newer model format {version}. Upgrade cellweave."
                    )
                names = file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
            if metadata.pop(_CHECKSUM, None) not in (None, _checksum(tensors)):
                raise InputError(f"{path} is damaged: its weights have changed. Copy it again.")
            if version == 1:
                metadata["params"] |= _FORMAT_1_OPTIONS.get(metadata["model"], {})
            return cls(metadata.pop("model"), tensors, metadata, str(path))
        except (OSError, SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is not a complete cellweave model: {error}. Give the {MODEL_FILE} that "
                "cellweave wrote, or copy it again."
            ) from None


def _checksum(tensors: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].tobytes(), checksum)
    return checksum
