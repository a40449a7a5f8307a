"""One MLflow run for each Kedro run."""

import hashlib
import logging
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from cellweave.core.errors import CellweaveError, DivergenceError
from cellweave.report.verdict import severity
from cellweave.shell.datasets.base import ResultDataset
from cellweave.shell.datasets.results import (
    CheckpointDataset,
    HistoryDataset,
    MetricsDataset,
    ReportDataset,
)
from cellweave.shell.mlflow_store import open_experiment
from cellweave.shell.project import STORE, tracking_uri

logger = logging.getLogger(__name__)

_LONGEST_PARAMETER = 5000
_LONGEST_NAME = 120
# These say where things are, and would be the same in most runs' names.
_NOT_IN_NAME = {
    *("input", "output", "overwrite", "reference", "markers", "cell_table"),
    *("batch_key", "label_key", "sample_key", "counts_layer"),
}


def run_name(pipeline: str, source: str | None, preset: str | None, typed: dict[str, Any]) -> str:
    """Such as "hvae contrastive seed=2 (cells)". MLflow's tables cut off the end of a name."""
    settings = [
        f"{key.split('.')[-1]}={value}"
        for key, value in _flatten(typed).items()
        if key not in {*_NOT_IN_NAME, "preset"}
    ]
    words = [pipeline, preset, *settings, f"({Path(source or 'demo').stem})"]
    return " ".join(filter(None, words))[:_LONGEST_NAME]


@contextmanager
def tracked_run(
    project: Path, name: str, params: dict[str, Any], results: Iterable[ResultDataset]
) -> Iterator[_Run]:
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


class _Run:
    def __init__(self, project: Path, name: str, params: dict[str, Any]) -> None:
        self.started = time.perf_counter()
        self._grade = "good"
        self._marker: Path | None = None
        self.client, experiment_id = open_experiment(tracking_uri(project))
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
            metrics = dataset.load()
            # The run's own grade is that of its worst pipeline.
            self._grade = max(self._grade, metrics.get("grade", "good"), key=severity)
            self._log_values({dataset.pipeline: metrics, "grade": self._grade})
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
    return pd.json_normalize(values).to_dict("records")[0] if values else {}


def _peak_memory() -> float | None:
    """The process's peak resident memory in MB, where the system reports it."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
