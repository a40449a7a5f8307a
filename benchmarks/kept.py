"""Slow peers' results, which are measured once and kept in results/."""

import json
from collections.abc import Callable
from pathlib import Path

RESULTS = Path(__file__).with_name("results")
Result = dict[str, float]


def kept(file: str, key: str, run: Callable[[], Result]) -> Result:
    """The result stored under ``key``, after running and storing it if there is none."""
    path = RESULTS / file
    stored = json.loads(path.read_text()) if path.exists() else {}
    if key not in stored:
        stored[key] = {name: round(float(value), 4) for name, value in run().items()}
        lines = (f"{json.dumps(name)}: {json.dumps(stored[name])}" for name in sorted(stored))
        path.parent.mkdir(exist_ok=True)
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return stored[key]
