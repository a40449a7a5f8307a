"""Measuring the chosen rows, one process at a time."""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.kept import store, stored
from benchmarks.table import commands, own_calls, peer_calls
from benchmarks.table.inputs import Inputs
from benchmarks.table.stopwatch import OURS, PEERS, Stopwatch

_COMMANDS: dict[str, Callable[[Inputs], commands.Command]] = {
    "registry": commands.registry_list,
    "first_run": commands.first_run,
    **{name: partial(commands.pipeline, name) for name in commands.PIPELINES},
}
CHOICES = [*_COMMANDS, *own_calls.GROUPS]
_THREADS = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"]


def measure(chosen: list[str], sizes: list[str], root: Path) -> None:
    os.environ.update(dict.fromkeys([*_THREADS, "LOKY_MAX_CPU_COUNT"], "1"))
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{root}/mlflow.db"
    if not (root / "mlflow.db").exists():
        commands.pipeline("preprocess", Inputs(root, "small"))()  # creates the store, untimed
    for name in chosen:
        if name in _COMMANDS:
            for size in sizes:
                Stopwatch(OURS, size).command(name, _COMMANDS[name](Inputs(root, size)))
        else:
            _apart(own_calls.GROUPS[name], OURS, sizes, root)


def measure_peers(sizes: list[str], root: Path) -> None:
    """Those that are not kept yet."""
    for name, group in peer_calls.GROUPS.items():
        if missing := [size for size in sizes if f"{name} is kept, {size}" not in stored(PEERS)]:
            _apart(group, PEERS, missing, root)
            for size in missing:
                store(PEERS, f"{name} is kept, {size}", {})


def _apart(
    group: Callable[[Stopwatch, Inputs], None], file: str, sizes: list[str], root: Path
) -> None:
    """In a new process, whose memory holds nothing of another group's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_quietly, group, file, sizes, root).result()


def _quietly(
    group: Callable[[Stopwatch, Inputs], None], file: str, sizes: list[str], root: Path
) -> None:
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        for size in sizes:
            group(Stopwatch(file, size), Inputs(root, size))
