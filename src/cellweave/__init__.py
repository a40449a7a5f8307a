"""Single-cell counts to a batch-free embedding, clusters, labels, velocity and splicing states."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellweave.methods.hvae.model import HVAE
    from cellweave.methods.splicing.model import EDDISPLICE
    from cellweave.methods.supervised.model import SimCLR
    from cellweave.methods.velocity.model import VELOVI

__all__ = ["EDDISPLICE", "HVAE", "VELOVI", "SimCLR"]

_METHODS = {"EDDISPLICE": "splicing", "HVAE": "hvae", "SimCLR": "supervised", "VELOVI": "velocity"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which train nothing do not wait for torch.
    if name in _METHODS:
        return getattr(import_module(f"cellweave.methods.{_METHODS[name]}.model"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
