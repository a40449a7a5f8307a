"""Timing calls, and storing their results."""

import gc
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.command import peak_memory
from benchmarks.kept import Result, store

OURS, PEERS = "table.json", "table_peers.json"
_BRIEF_SECONDS = 1.5
T = TypeVar("T")


@dataclass(frozen=True)
class Stopwatch:
    file: str
    size: str

    def __call__(self, row: str, work: Callable[[], T], scale: float = 1) -> T:
        """A brief call counts with the quickest of three. ``scale`` is for part of the cells."""
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak to what is resident now
        seconds, value = self.timed(work)
        memory = {"GB": peak_memory(os.getpid())}
        if seconds < _BRIEF_SECONDS:
            seconds = min(seconds, *(self.timed(work)[0] for _ in range(2)))
        self.record(row, {"seconds": seconds * scale} | (memory if scale == 1 else {"scaled": 1}))
        return value

    def training(self, row: str, fit: Callable[[int], T], epochs: int, timed: int) -> T:
        """``fit`` for ``epochs``, scaled from ``timed`` of them. Its fixed costs count once."""
        one = min(self.timed(lambda: fit(1))[0] for _ in range(2))
        more, model = self.timed(lambda: fit(1 + timed))
        self.record(row, {"seconds": one + (more - one) * (epochs - 1) / timed, "scaled": 1})
        return model

    def timed(self, work: Callable[[], T]) -> tuple[float, T]:
        # Waiting for a busy processor then counts against cellweave, but never for it.
        clock = time.process_time if self.file == PEERS else time.perf_counter
        start = clock()
        value = work()
        return clock() - start, value

    def record(self, row: str, result: Result) -> None:
        store(self.file, f"{row}, {self.size}", result)
        print(f"{self.file}: {row}, {self.size}: {result['seconds']:.3f} s", file=sys.stderr)
