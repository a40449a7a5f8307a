"""Single-cell counts to a batch-free embedding, clusters, labels, velocity and splicing states."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellweave.core.errors import InputError
    from cellweave.data.junctions.events import JunctionFilters, group_into_events
    from cellweave.io.junctions.reading import read_junctions
    from cellweave.io.reading import read
    from cellweave.methods.hvae.model import HVAE
    from cellweave.methods.splicing.joint_model import SPLICEVI
    from cellweave.methods.splicing.model import EDDISPLICE
    from cellweave.methods.supervised.model import SimCLR
    from cellweave.methods.velocity.model import VELOVI
    from cellweave.pipelines.compare.nodes import compare
    from cellweave.shell.mlflow_store import load_run
    from cellweave.shell.project import enclosing_project
    from cellweave.training.distributed import on_devices
    from cellweave.training.resume import resumable

__all__ = [
    "EDDISPLICE",
    "HVAE",
    "SPLICEVI",
    "VELOVI",
    "InputError",
    "JunctionFilters",
    "SimCLR",
    "compare",
    "enclosing_project",
    "group_into_events",
    "load_run",
    "on_devices",
    "read",
    "read_junctions",
    "resumable",
]

_MODULES = {
    "EDDISPLICE": "methods.splicing.model",
    "HVAE": "methods.hvae.model",
    "SPLICEVI": "methods.splicing.joint_model",
    "SimCLR": "methods.supervised.model",
    "VELOVI": "methods.velocity.model",
    "compare": "pipelines.compare.nodes",
    "InputError": "core.errors",
    "JunctionFilters": "data.junctions.events",
    "enclosing_project": "shell.project",
    "group_into_events": "data.junctions.events",
    "read_junctions": "io.junctions.reading",
    "load_run": "shell.mlflow_store",
    "on_devices": "training.distributed",
    "read": "io.reading",
    "resumable": "training.resume",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which train nothing do not wait for torch.
    if name in _MODULES:
        return getattr(import_module(f"cellweave.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
