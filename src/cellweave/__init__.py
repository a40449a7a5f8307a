"""Single-cell counts to a batch-free embedding, clusters, labels, velocity and splicing states."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellweave.hooks.mlflow_store import load_run
    from cellweave.inputs.reading import read
    from cellweave.methods.hvae.model import HVAE
    from cellweave.methods.splicing.model import EDDISPLICE
    from cellweave.methods.supervised.model import SimCLR
    from cellweave.methods.velocity.model import VELOVI
    from cellweave.training.resume import resumable
    from cellweave.training.team import on_devices

__all__ = ["EDDISPLICE", "HVAE", "VELOVI", "SimCLR", "load_run", "on_devices", "read", "resumable"]

_MODULES = {
    "EDDISPLICE": "methods.splicing.model",
    "HVAE": "methods.hvae.model",
    "SimCLR": "methods.supervised.model",
    "VELOVI": "methods.velocity.model",
    "load_run": "hooks.mlflow_store",
    "on_devices": "training.team",
    "read": "inputs.reading",
    "resumable": "training.resume",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which train nothing do not wait for torch.
    if name in _MODULES:
        return getattr(import_module(f"cellweave.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
