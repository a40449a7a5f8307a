"""Several runs that differ in one parameter, ranked by a score."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from omegaconf import OmegaConf

from cellweave.core.errors import InputError, listing
from cellweave.shell.parameters import RunParams
from cellweave.shell.running import run_pipelines

# A leading minus means that lower is better.
_SCORES = {
    "hvae": "overall",
    "cleanup": "kept_share",
    "supervised": "scores.macro_f1",
    "velocity": "checks.between_fits",
    "splice_vae": "-hidden_events.rmse",
}


def sweep(pipeline: str, params: dict[str, Any], over: str, score: str | None) -> pd.DataFrame:
    """Each run's value, score and output folder, best first."""
    name, _, listed = (part.strip() for part in over.partition("="))
    values = list(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))
    if len(values) < 2 or name == "output":
        raise InputError("Give --over a parameter and its values, such as --over seed=1,2,3.")
    if not (score := score or _SCORES.get(pipeline)):
        raise InputError(f"Give --score, a name in {pipeline}'s metrics.json.")
    if not params.get("output"):
        raise InputError("Set output in --params: each run gets a folder in it.")
    settings = [_with_value(params, name, value) for value in values]
    rows = []
    for value, setting in zip(values, settings, strict=True):
        folder = Path(setting["output"]).expanduser()
        results = _with_embedding(setting, folder) if pipeline == "cleanup" else pipeline
        run_pipelines([pipeline], {"params": setting})
        rows.append((value, _score(folder / results / "metrics.json", score.lstrip("-")), folder))
    table = pd.DataFrame(rows, columns=[name, score.lstrip("-"), "output"])
    return table.sort_values(table.columns[1], ascending=score.startswith("-"), kind="stable")


def _with_embedding(setting: dict[str, Any], folder: Path) -> str:
    """Give a run of cleanup the results that it reads. Returns the name of its own."""
    source = RunParams.parse(setting, own=setting).cleanup.source
    if not (folder.parent / source).is_dir():
        raise InputError(f"{folder.parent} holds no {source} results. Run {source} there first.")
    shutil.copytree(folder.parent / source, folder / source, dirs_exist_ok=True)
    return "cleanup" if source == "hvae" else f"cleanup_{source}"


def _with_value(params: dict[str, Any], name: str, value: str) -> dict[str, Any]:
    """Checked here, so that a mistake in the last value does not wait for the first runs."""
    changed = OmegaConf.create(params)
    OmegaConf.update(changed, name, None if value == "null" else value)
    changed.output = str(Path(params["output"], re.sub(r"[^\w.+-]", "_", f"{name}-{value}")))
    setting: Any = OmegaConf.to_container(changed)
    RunParams.parse(setting, own=setting)
    return setting


def _score(metrics: Path, name: str) -> float:
    numbers = pd.json_normalize(json.loads(metrics.read_text())).select_dtypes("number").iloc[0]
    if name not in numbers:
        raise InputError(f"{metrics} has no {name!r}. Set --score to {listing(numbers.index, 40)}.")
    return float(numbers[name])
