"""The rows that are whole commands, start-up included."""

import os
import shutil
import subprocess
import sys
import tempfile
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


def registry_list() -> tuple[float, float]:
    command = [sys.executable, "-X", "importtime", *_REGISTRY]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    if found := _NOT_AT_START & {line.rpartition("|")[2].strip() for line in log.splitlines()}:
        raise RuntimeError(f"kedro registry list imports {', '.join(sorted(found))}.")
    return measured(*_REGISTRY)


def first_run(inputs: Inputs) -> tuple[float, float]:
    """``preprocess``, where it has to create the MLflow store."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db"),
    ):
        return pipeline("preprocess", inputs)


def pipeline(name: str, inputs: Inputs) -> tuple[float, float]:
    if name == "cleanup":
        return run_pipeline(name, output=results_of("hvae", inputs))
    kind, trainer = PIPELINES[name], name.removesuffix("_predict")
    params: dict[str, object] = {"input": inputs.path(kind, new=name != trainer)}
    if name != trainer:
        params["reference"] = results_of(trainer, inputs)
    if kind == "junctions":
        params["sample_key"] = "sample"
    shutil.rmtree(inputs.folder / name, ignore_errors=True)
    return run_pipeline(name, output=inputs.folder / name, **params)


def results_of(name: str, inputs: Inputs) -> Path:
    """A pipeline's output, after running it if there is none."""
    if not (inputs.folder / name / name).exists():
        pipeline(name, inputs)
    return inputs.folder / name
