"""The sizes beyond which input is refused, and the memory that a job may still take."""

import sys
from pathlib import Path

from cellweave.core.errors import InputError

MAX_CELLS = 200_000_000
MAX_FEATURES = 5_000_000
# Of batches, of samples and of classes.
MAX_CATEGORIES = 2000
# A count matrix beyond this is streamed from disk.
MAX_HELD_BYTES = 1e9


def require_shape(n_cells: int, n_features: int, source: object) -> None:
    for number, most, kind in [
        (n_cells, MAX_CELLS, "cells"),
        (n_features, MAX_FEATURES, "features"),
    ]:
        if number > most:
            raise InputError(
                f"{source} declares {number:,} {kind}, and the limit is {most:,}. Check that it is "
                "not damaged or transposed, or split it."
            )


def require_memory(n_bytes: float, job: str, cure: str = "Use fewer cells") -> None:
    """Refuse at once what the system would otherwise kill later, with no message."""
    if n_bytes > (free := free_memory()):
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            f"free. {cure}, or run it with more memory."
        )


def is_too_large_to_hold(n_bytes: float) -> bool:
    """By size alone: streaming decides what is written, which must not vary with free memory."""
    return n_bytes > MAX_HELD_BYTES


def free_memory() -> int:
    """Bytes, within the machine's memory, a scheduler's or container's share, and ``ulimit -v``."""
    import psutil

    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used, cap = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)[0]
        free += [share - used.rss for share in _control_group_limits()]
        free += [cap - used.vms] if cap != psutil.RLIM_INFINITY else []
    return max(0, min(free))


def _control_group_limits() -> list[int]:
    """Slurm and Docker set these, on the process's own group or on one above it."""
    files, memberships = [], Path("/proc/self/cgroup")
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            groups = [Path(group), *Path(group).parents]
            files += [Path(f"/sys/fs/cgroup/{controller}{g}", name) for g in groups]
    limits = (file.read_text().strip() for file in files if file.exists())
    return [int(limit) for limit in limits if limit.isdigit()]
