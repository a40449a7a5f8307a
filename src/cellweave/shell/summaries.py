"""The two files at the top of an output folder: which are cellweave's, and which are the user's."""

import json
from pathlib import Path

from cellweave.io.atomic import replacing
from cellweave.shell.provenance import WORK

CELLS, EXPLORE = "cells.h5ad", "explore.html"
_RECORD = Path(WORK, "summaries.json")


def own_summaries(output: Path) -> list[Path]:
    return [output / name for name in _recorded(output) if (output / name).exists()]


def record_summary(path: Path) -> None:
    record = _recorded(path.parent) | {path.name: _state(path)}
    with replacing(path.parent / _RECORD) as temporary:
        temporary.write_text(json.dumps(record))


def withdraw_summaries(output: Path) -> list[Path]:
    """New results outdate them. Those that the user has saved over are left, and returned."""
    edited = []
    for path in own_summaries(output):
        if _state(path) == _recorded(output)[path.name]:
            # Its counts may serve again.
            path.replace(output / WORK / path.name)
        else:
            edited.append(path)
    (output / _RECORD).unlink(missing_ok=True)
    return edited


def _recorded(output: Path) -> dict[str, list[int]]:
    return json.loads(path.read_text()) if (path := output / _RECORD).exists() else {}


def _state(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]
