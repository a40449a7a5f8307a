"""The rows that are whole commands, start-up included."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.command import measured, run_pipeline
from benchmarks.table.inputs import Inputs, Kind

PIPELINES: dict[str, Kind] = {
    "preprocess": "counts",
    "hvae": "counts",
    "cleanup": "counts",
    "hvae_predict": "counts",
    "supervised": "counts",
    "supervised_predict": "counts",
    "velocity": "layers",
    "velocity_predict": "layers",
    "splice_vae": "junctions",
    "splice_vae_predict": "junctions",
}
_REGISTRY = "-m", "kedro", "registry", "list"
_NOT_AT_START = {"torch", "scanpy", "mlflow"}


# Whatever a command needs is made beforehand, so that calling it starts only that command.
Command = Callable[[], tuple[float, float]]


def registry_list(inputs: Inputs) -> Command:
    command = [sys.executable, "-X", "importtime", *_REGISTRY]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    if found := _NOT_AT_START & {line.rpartition("|")[2].strip() for line in log.splitlines()}:
        raise RuntimeError(f"kedro registry list imports {', '.join(sorted(found))}.")
    return partial(measured, *_REGISTRY)


def first_run(inputs: Inputs) -> Command:
    """``preprocess``, where it has to create the MLflow store."""
    shutil.rmtree(store := inputs.folder / "new store", ignore_errors=True)
    new_store = patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{store}/mlflow.db")
    return new_store(pipeline("preprocess", inputs))


def pipeline(name: str, inputs: Inputs) -> Command:
    if name == "cleanup":
        return partial(run_pipeline, name, output=results_of("hvae", inputs))
    kind, trainer = PIPELINES[name], name.removesuffix("_predict")
    params: dict[str, object] = {"input": inputs.path(kind, new=name != trainer)}
    if name != trainer:
        params["reference"] = results_of(trainer, inputs)
    if kind == "junctions":
        params["sample_key"] = "sample"
    shutil.rmtree(inputs.folder / name, ignore_errors=True)
    return partial(run_pipeline, name, output=inputs.folder / name, **params)


def results_of(name: str, inputs: Inputs) -> Path:
    """A pipeline's output, after running it if there is none."""
    if not (inputs.folder / name / name).exists():
        pipeline(name, inputs)()
    return inputs.folder / name
