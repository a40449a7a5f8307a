"""Where training keeps its state, so that a killed job goes on from there."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.io.atomic import replacing
from cellweave.io.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

# A save waits for the step under way, and is still due within 10 seconds.
SAVE_SECONDS = 8.0
_MOST_COST = 0.02
_SUFFIX = ".training-state"
_HASHED_ROWS = 4096


@dataclass
class _Folder:
    path: Path
    # The states of earlier attempts that no fit of this one has asked for.
    unclaimed: set[Path]
    has_said_so: bool = False


# The innermost is in use, in every thread.
_folders: list[_Folder] = []


@contextmanager
def resumable(folder: str | Path) -> Iterator[None]:
    """Inside the block, training saves its state in ``folder``, and goes on from one found there.

    The state is deleted once the block ends without an error, so save the results inside it.
    """
    path = Path(folder)
    _folders.append(_Folder(path, set(path.glob(f"[!.]*{_SUFFIX}"))))
    try:
        yield
    finally:
        _folders.pop()
    for state in path.glob(f"*{_SUFFIX}"):
        state.unlink()
    with suppress(OSError):
        path.rmdir()


class StateFile:
    """One fit's state, named by a digest of its ``causes``: all that decides its result."""

    def __init__(self, causes: object) -> None:
        self._folder = _folders[-1] if _folders else None
        self._due = math.inf
        if self._folder is not None:
            digest = hashlib.sha256()
            _update(digest, causes)
            self._path = self._folder.path / f"{digest.hexdigest()[:32]}{_SUFFIX}"
            self._due = time.monotonic() + SAVE_SECONDS

    def read(self) -> Checkpoint | None:
        if self._folder is None:
            return None
        if self._path.exists():
            try:
                saved = Checkpoint.read(self._path)
            except InputError:
                logger.warning("The saved training state is damaged, so training starts afresh.")
                self._folder.has_said_so = True
                return None
            # Otherwise this run has made the very same fit before.
            if self._path in self._folder.unclaimed:
                self._folder.unclaimed.remove(self._path)
                logger.info("Resuming at step %s.", f"{saved.metadata['progress']['step']:,}")
            return saved
        if self._folder.unclaimed and not self._folder.has_said_so:
            logger.info("The input or parameters have changed, so training starts afresh.")
            self._folder.has_said_so = True
        return None

    def save(self, state: Callable[[], Checkpoint], *, is_last: bool) -> None:
        """Write ``state()`` if it is due. A full disk does not stop the training."""
        started = time.monotonic()
        if self._folder is None or not (is_last or started >= self._due):
            return
        try:
            with replacing(self._path) as temporary:
                temporary.write_bytes(state().to_bytes())
        except OSError as error:
            logger.warning("The training state cannot be saved: %s", error)
        self._due = started + max(SAVE_SECONDS, (time.monotonic() - started) / _MOST_COST)


def _update(digest: Any, cause: Any) -> None:
    if sparse.issparse(cause):
        matrix = cause.tocsr()
        for array in (matrix.data, matrix.indices, matrix.indptr):
            digest.update(np.ascontiguousarray(array))
    elif hasattr(cause, "blocks"):  # counts on disk
        for block in cause.blocks():
            _update(digest, block)
    elif isinstance(cause, list | tuple):
        for part in cause:
            _update(digest, part)
    elif hasattr(cause, "__array__"):
        array = np.atleast_1d(cause.detach().cpu() if hasattr(cause, "detach") else cause)
        digest.update(repr((array.shape, array.dtype)).encode())
        for start in range(0, len(array), _HASHED_ROWS):
            digest.update(array[start : start + _HASHED_ROWS].tobytes())
    else:
        digest.update(repr(cause).encode())
