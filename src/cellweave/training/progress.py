"""ProgressBar of long work: a bar on a terminal, and plain lines in a log."""

import logging
import sys
import time

from cellweave.training.distributed import world

logger = logging.getLogger(__name__)

_BAR_WIDTH = 30
_LOG_LINES = 5
# Short work needs no lines.
_QUIET_SECONDS = 3


class ProgressBar:
    def __init__(self, total: int) -> None:
        self._total = total
        self._logged, self._logged_at = 0, time.monotonic()
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty() and world.rank == 0

    def show(self, done: int, status: str) -> None:
        text = f"step {done:,} of {self._total:,}, {status}"
        if self._on_terminal:
            bar = "#" * (_BAR_WIDTH * done // self._total)
            print(f"\r[{bar:<{_BAR_WIDTH}}] {text}  ", end="", file=sys.stderr, flush=True)
            return
        part, now = _LOG_LINES * done // self._total, time.monotonic()
        if world.rank == 0 and part > self._logged and now > self._logged_at + _QUIET_SECONDS:
            self._logged, self._logged_at = part, now
            logger.info("Training: %s", text)

    def close(self) -> None:
        if self._on_terminal:
            print(file=sys.stderr)
