"""The arguments that scvi-tools' models take in ``train``, as options and a device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellweave.core.errors import InputError, listing

# These set how Lightning reports, and change no result.
_DISPLAY = {"enable_progress_bar", "enable_model_summary"}

Split = tuple[np.ndarray, np.ndarray]


def by_name(
    order: Sequence[str], in_order: tuple[Any, ...], named: dict[str, Any]
) -> dict[str, Any]:
    given = dict(zip(order[: len(in_order)], in_order, strict=True))
    if twice := given.keys() & named.keys():
        raise InputError(f"{listing(twice)} is given both by position and by name.")
    return given | named


def training_arguments(
    order: Sequence[str], in_order: tuple[Any, ...], named: dict[str, Any]
) -> tuple[str, Split | None, dict[str, Any]]:
    """The device, any given training and held-out cells, and all other arguments by name."""
    given = by_name(order, in_order, named)
    for group in ("plan_kwargs", "datasplitter_kwargs"):
        given |= given.pop(group, None) or {}
    options = {
        name: value
        for name, value in given.items()
        if name not in _DISPLAY and (value is not None or name not in order)
    }
    device = options.pop("device", options.pop("accelerator", "auto"))
    device, gpus = "cuda" if device == "gpu" else device, options.pop("devices", "auto")
    if isinstance(gpus, list) and len(gpus) == 1:
        device = f"cuda:{gpus[0]}"
    elif gpus not in ("auto", 1):
        raise InputError(
            f"For devices={gpus!r}, train inside: with cellweave.on_devices(<number>)."
        )
    if (parts := options.pop("external_indexing", None)) is None:
        return device, None, options
    held_out = parts[1] if len(parts) > 1 and parts[1] is not None else []
    return device, (np.asarray(parts[0]), np.asarray(held_out, int)), options
