"""scvi-tools' arguments to ``train``, as cellweave's options."""

from typing import Any

import numpy as np

from cellweave.errors import InputError

_IN_ORDER = [
    *("max_epochs", "lr", "weight_decay", "accelerator", "devices", "train_size"),
    *("validation_size", "batch_size", "early_stopping", "gradient_clip_val", "plan_kwargs"),
    "external_indexing",
]
_RENAMED = {
    "max_epochs": "epochs",
    "lr": "learning_rate",
    "accelerator": "device",
    "validation_size": "validation_fraction",
    "gradient_clip_val": "gradient_clip",
    "early_stopping_patience": "patience",
    "n_epochs_kl_warmup": "kl_warmup_epochs",
}
# These set how Lightning reports, and change no result.
_DISPLAY = {"enable_progress_bar", "enable_model_summary", "check_val_every_n_epoch"}

Split = tuple[np.ndarray, np.ndarray]


def training_arguments(
    in_order: tuple[Any, ...], named: dict[str, Any]
) -> tuple[str, Split | None, dict[str, Any]]:
    """The device, any given training and held-out cells, and the training options."""
    given = dict(zip(_IN_ORDER[: len(in_order)], in_order, strict=True)) | named
    given |= given.pop("plan_kwargs", None) or {}
    options = {
        _RENAMED.get(name, name): value
        for name, value in given.items()
        if name not in _DISPLAY and (value is not None or name not in _IN_ORDER)
    }
    if "train_size" in options:
        options.setdefault("validation_fraction", 1 - options["train_size"])
        del options["train_size"]
    device, cards = options.pop("device", "auto"), options.pop("devices", "auto")
    device = "cuda" if device == "gpu" else device
    if isinstance(cards, list) and len(cards) == 1:
        device = f"cuda:{cards[0]}"
    elif cards not in ("auto", 1):
        raise InputError(f"VELOVI trains on one device, not devices={cards!r}.")
    if (parts := options.pop("external_indexing", None)) is None:
        return device, None, options
    held_out = parts[1] if len(parts) > 1 and parts[1] is not None else []
    return device, (np.asarray(parts[0]), np.asarray(held_out, int)), options
