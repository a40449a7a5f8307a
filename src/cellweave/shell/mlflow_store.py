"""Opening the MLflow store, and finding past runs in it."""

import os
import sqlite3
import tempfile
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

import cellweave
from cellweave.core.errors import InputError, listing
from cellweave.io.checkpoint import MODEL_FILE, Checkpoint
from cellweave.shell.project import SQLITE, tracking_uri

EXPERIMENT = "cellweave"
_SHOW_AS_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


def open_experiment(uri: str) -> tuple[Any, str]:
    """A client, and the id of the experiment that all runs go to."""
    artifacts = None
    with ExitStack() as creating:
        if file := _database(uri):
            folder = file.parent
            folder.mkdir(parents=True, exist_ok=True)
            # MLflow's own place for artifacts depends on the working directory.
            artifacts = (folder / "artifacts").as_uri()
            # Two first runs would both try to create the tables.
            creating.enter_context(FileLock(folder / ".mlflow.lock"))
        client = _client(uri)
        # A deleted experiment keeps its name, and takes no more runs.
        for name in chain([EXPERIMENT], (f"{EXPERIMENT} {n}" for n in count(2))):
            if (experiment := client.get_experiment_by_name(name)) is None:
                return client, client.create_experiment(name, artifacts, _SHOW_AS_TRAINING)
            if experiment.lifecycle_stage == "active":
                break
        return client, experiment.experiment_id


def latest_run(output: Path) -> str | None:
    """The id of the last run that wrote to ``output``."""
    client, experiment_id = open_experiment(tracking_uri())
    runs = client.search_runs([experiment_id])
    return next(
        (run.info.run_id for run in runs if run.data.params.get("output") == str(output)), None
    )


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
    from cellweave.models.base import Model

    with suppress(ModuleNotFoundError):
        import_module(f"cellweave.methods.{chosen[0]}.model")
    if not (
        kind := Model.KINDS.get(checkpoint.model) or getattr(cellweave, checkpoint.model, None)
    ):
        raise InputError(f"Run {run_id} holds a {checkpoint.model}. Import that class first.")
    return kind.from_checkpoint(checkpoint, adata, device=device)


def follow_move(uri: str) -> None:
    """Point our runs at the artifacts beside a SQLite store whose folder was moved or copied.

    MLflow stores their absolute address, and has no call that changes it.
    """
    if not ((file := _database(uri)) and file.is_file() and (file.parent / "artifacts").is_dir()):
        return
    here = (file.parent / "artifacts").as_uri()
    with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as store, store:
        moved = store.execute(
            "SELECT experiment_id, artifact_location FROM experiments WHERE name GLOB ? "
            "AND artifact_location GLOB 'file:*/artifacts' AND artifact_location != ?",
            (f"{EXPERIMENT}*", here),
        )
        for number, there in moved.fetchall():
            for table, column in [("experiments", "artifact_location"), ("runs", "artifact_uri")]:
                change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                store.execute(f"{change} WHERE experiment_id = ?", (there, here, number))


def _database(uri: str) -> Path | None:
    path = unquote(uri.removeprefix(SQLITE).partition("?")[0])
    return Path(path).resolve() if uri.startswith(SQLITE) else None


def _client(uri: str) -> Any:
    follow_move(uri)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    from mlflow import MlflowClient

    return MlflowClient(uri)
