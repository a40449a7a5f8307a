"""Errors whose message is written for the user; the command line prints them with no traceback."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cellweave.io.checkpoint import Checkpoint


class CellweaveError(Exception):
    """A failure whose message names the cause and the cure."""


class InputError(CellweaveError, ValueError):
    """A file, column or parameter that cannot be used."""


class DivergenceError(CellweaveError, ArithmeticError):
    """Training stopped because the loss was no longer finite."""

    last_good: "Checkpoint | None" = None


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "none"
