"""Single-cell counts to a batch-free embedding."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellweave.methods.hvae.model import HVAE

__all__ = ["HVAE"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which train nothing do not wait for torch.
    if name == "HVAE":
        from cellweave.methods.hvae.model import HVAE

        return HVAE
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
