"""One MLflow run for each Kedro run."""

import hashlib
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

import cellweave
from cellweave.datasets.base import ResultDataset
from cellweave.datasets.results import (
    CheckpointDataset,
    HistoryDataset,
    MetricsDataset,
    ReportDataset,
)
from cellweave.errors import CellweaveError, DivergenceError, InputError, listing
from cellweave.project import SQLITE, STORE, tracking_uri
from cellweave.training.checkpoint import MODEL_FILE, Checkpoint

logger = logging.getLogger(__name__)

EXPERIMENT = "cellweave"
_SHOW_AS_TRAINING = {"mlflow.experimentKind": "custom_model_development"}
_LONGEST_PARAMETER = 5000
_LONGEST_NAME = 120
# These say where things are, and would be the same in most runs' names.
_NOT_IN_NAME = {"overwrite", "preset", "batch_key", "label_key", "sample_key", "counts_layer"} | {
    *("input", "output", "reference", "markers", "cell_table")
}


def run_name(pipeline: str, source: str | None, preset: str | None, typed: dict[str, Any]) -> str:
    """Such as "hvae contrastive seed=2 (cells)". MLflow's tables cut off the end of a name."""
    settings = [
        f"{key.split('.')[-1]}={value}"
        for key, value in _flatten({"preset": preset} | typed).items()
        if key not in _NOT_IN_NAME
    ]
    words = [pipeline, preset, *settings, f"({Path(source or 'demo').stem})"]
    return " ".join(filter(None, words))[:_LONGEST_NAME]


@contextmanager
def tracked_run(
    project: Path, name: str, params: dict[str, Any], results: Iterable[ResultDataset]
) -> Iterator["_Run"]:
    """Open a run; afterwards log the results, or mark it as failed or interrupted."""
    try:
        run = _Run(project, name, params)
    except Exception as error:
        raise CellweaveError(
            f"The MLflow store cannot be opened: {error}. Check MLFLOW_TRACKING_URI, or unset it "
            f"to use {project / STORE}."
        ) from None
    try:
        yield run
    except BaseException as error:
        with run.closing("FAILED" if isinstance(error, Exception) else "KILLED"):
            run.log_failure(error)
        raise
    with run.closing("FINISHED"):
        for dataset in results:
            run.log_result(dataset)


def latest_run(output: Path) -> str | None:
    """The id of the last run that wrote to ``output``."""
    client = _client(tracking_uri())
    runs = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    return next((run.info.run_id for run in runs if run.data.params["output"] == str(output)), None)


def load_run(
    run_id: str, adata: Any = None, *, pipeline: str | None = None, device: str = "auto"
) -> Any:
    """The model that an MLflow run trained. Name the ``pipeline`` if it trained several."""
    client = _client(uri := tracking_uri())
    try:
        folders = [entry.path for entry in client.list_artifacts(run_id) if entry.is_dir]
    except Exception as error:
        raise InputError(f"Run {run_id!r} cannot be opened in {uri}: {error}") from None
    files = [file.path for folder in folders for file in client.list_artifacts(run_id, folder)]
    trained = [Path(file).parent.name for file in files if Path(file).name == MODEL_FILE]
    if len(chosen := [name for name in trained if pipeline in (None, name)]) != 1:
        raise InputError(f"Run {run_id} holds the models of {listing(trained)}. Name one pipeline.")
    with tempfile.TemporaryDirectory() as folder:
        path = client.download_artifacts(run_id, f"{chosen[0]}/{MODEL_FILE}", folder)
        checkpoint = Checkpoint.read(Path(path))
    return getattr(cellweave, checkpoint.model).from_checkpoint(checkpoint, adata, device=device)


def _client(uri: str) -> Any:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    from mlflow import MlflowClient

    return MlflowClient(uri)


class _Run:
    def __init__(self, project: Path, name: str, params: dict[str, Any]) -> None:
        self.started = time.perf_counter()
        self._marker: Path | None = None
        uri, artifacts = tracking_uri(project), None
        with ExitStack() as creating:
            if uri.startswith(SQLITE):
                folder = Path(uri.removeprefix(SQLITE)).resolve().parent
                folder.mkdir(parents=True, exist_ok=True)
                # MLflow's own place for artifacts depends on the working directory.
                artifacts = (folder / "artifacts").as_uri()
                # Two first runs would both try to create the tables.
                creating.enter_context(FileLock(folder / ".mlflow.lock"))
            self.client = _client(uri)
            if experiment := self.client.get_experiment_by_name(EXPERIMENT):
                experiment_id = experiment.experiment_id
            else:
                experiment_id = self.client.create_experiment(
                    EXPERIMENT, artifacts, _SHOW_AS_TRAINING
                )
        self.id = self.client.create_run(experiment_id, run_name=name).info.run_id
        from mlflow.entities import Param

        flat = [Param(key, self._short(key, str(value))) for key, value in _flatten(params).items()]
        self.client.log_batch(self.id, params=flat)

    def succeed(self, marker: Path) -> None:
        """Close the run that ``marker`` names, which was killed outright, and name this one."""
        with suppress(Exception):  # that run may be in another store
            if self.client.get_run(killed := marker.read_text()).info.status == "RUNNING":
                self.client.set_terminated(killed, "KILLED")
        marker.write_text(self.id)
        self._marker = marker

    @contextmanager
    def closing(self, status: str) -> Iterator[None]:
        """End the run after the block. The results are on disk, so a tracking fault only warns."""
        try:
            try:
                yield
                seconds = time.perf_counter() - self.started
                self._log_values({"run": {"seconds": seconds, "peak_memory_mb": _peak_memory()}})
            except BaseException:
                status = "FAILED"
                raise
            finally:
                self.client.set_terminated(self.id, status)
        except Exception as error:
            logger.warning("MLflow could not record all of this run: %s", error)
        else:
            logger.info("MLflow run %s: %s", self.id, status.lower())
            if self._marker is not None:
                self._marker.unlink(missing_ok=True)

    def log_result(self, dataset: ResultDataset) -> None:
        if isinstance(dataset, MetricsDataset):
            self._log_values({dataset.pipeline: dataset.load()})
        if isinstance(dataset, HistoryDataset):
            curves = dataset.load().set_index("step").stack().dropna().items()
            self._log_metrics((f"{dataset.pipeline}.curves.{k}", v, s) for (s, k), v in curves)
        if isinstance(dataset, MetricsDataset | ReportDataset | CheckpointDataset):
            self.client.log_artifact(self.id, str(dataset.path), dataset.pipeline)

    def log_failure(self, error: BaseException) -> None:
        self.client.set_tag(self.id, "error", f"{type(error).__name__}: {error}"[:2000])
        if isinstance(error, DivergenceError) and error.last_good is not None:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "last_good.safetensors"
                path.write_bytes(error.last_good.to_bytes())
                self.client.log_artifact(self.id, str(path))
            logger.info("The last good weights are in the MLflow run, as %s.", path.name)

    def _short(self, name: str, value: str) -> str:
        """MLflow would cut a long parameter off, so that goes to a file."""
        if len(value) <= _LONGEST_PARAMETER:
            return value
        self.client.log_text(self.id, value, file := f"parameters/{name}.txt")
        return f"{file}, SHA-256 {hashlib.sha256(value.encode()).hexdigest()}"

    def _log_values(self, values: dict[str, Any]) -> None:
        """Numbers become metrics, and text becomes tags."""
        flat = _flatten(values).items()
        self._log_metrics((key, value, 0) for key, value in flat if isinstance(value, int | float))
        for key, value in flat:
            if isinstance(value, str):
                self.client.set_tag(self.id, key, value)

    def _log_metrics(self, metrics: Iterable[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        batch = [Metric(key, float(value), now, int(step)) for key, value, step in metrics]
        self.client.log_batch(self.id, metrics=batch)


def _flatten(values: dict[str, Any]) -> dict[str, Any]:
    return pd.json_normalize(values).to_dict("records")[0]


def _peak_memory() -> float | None:
    """The process's peak resident memory in MB, where the system reports it."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
