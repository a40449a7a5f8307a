"""Timing calls and commands, and storing their results.

Everything runs on one thread, so processor time is what the clock would show on a quiet machine,
less any wait for the disk. The clock's time is stored beside it.
"""

import gc
import os
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from benchmarks.command import peak_memory
from benchmarks.kept import Result, store

OURS, PEERS = "table.json", "table_peers.json"
_BRIEF_SECONDS = 1.5


@dataclass(frozen=True)
class Stopwatch:
    file: str
    size: str

    def __call__[T](self, row: str, work: Callable[[], T], scale: float = 1) -> T:
        """A brief call counts with the quickest of three. ``scale`` is for part of the cells."""
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak to what is resident now
        result, value = _timed(work)
        memory = {"GB": peak_memory(os.getpid())}
        if result["seconds"] < _BRIEF_SECONDS:
            result = min(result, *(_timed(work)[0] for _ in range(2)), key=itemgetter("seconds"))
        scaled = {"seconds": result["seconds"] * scale, "scaled": 1}
        self._record(row, result | memory if scale == 1 else scaled)
        return value

    def command(self, row: str, run: Callable[[], tuple[float, float]]) -> None:
        """``run`` starts one process, and returns its seconds by the clock and its peak GB."""
        start = _children_seconds()
        clock, memory = run()
        self._record(row, {"seconds": _children_seconds() - start, "clock": clock, "GB": memory})

    def training[T](self, row: str, fit: Callable[[int], T], epochs: int, timed: int) -> T:
        """``fit`` for ``epochs``, scaled from ``timed`` of them. Its fixed costs count once."""
        one = min(_timed(lambda: fit(1))[0]["seconds"] for _ in range(2))
        more, model = _timed(lambda: fit(1 + timed))
        seconds = one + (more["seconds"] - one) * (epochs - 1) / timed
        self._record(row, {"seconds": seconds, "scaled": 1})
        return model

    def _record(self, row: str, result: Result) -> None:
        store(self.file, f"{row}, {self.size}", result)
        print(f"{self.file}: {row}, {self.size}: {result['seconds']:.3f} s", file=sys.stderr)


def _timed[T](work: Callable[[], T]) -> tuple[Result, T]:
    processor, clock = time.process_time(), time.perf_counter()
    value = work()
    return {"seconds": time.process_time() - processor, "clock": time.perf_counter() - clock}, value


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
