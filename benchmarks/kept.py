"""Slow peers' results, which are measured once and kept in results/."""

import json
from collections.abc import Callable
from pathlib import Path

RESULTS = Path(__file__).with_name("results")
Result = dict[str, float]


def stored(file: str) -> dict[str, Result]:
    path = RESULTS / file
    return json.loads(path.read_text()) if path.exists() else {}


def store(file: str, key: str, result: Result) -> None:
    results = stored(file) | {key: {name: round(float(v), 4) for name, v in result.items()}}
    lines = (f"{json.dumps(name)}: {json.dumps(results[name])}" for name in sorted(results))
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / file).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def kept(file: str, key: str, run: Callable[[], Result]) -> Result:
    """The result stored under ``key``, after running and storing it if there is none."""
    if key not in stored(file):
        store(file, key, run())
    return stored(file)[key]
