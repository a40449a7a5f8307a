"""Runs in processes of their own, which are killed, short of disk, or cut off from MLflow."""

import multiprocessing
import os
import random
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

from cellweave import HVAE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and resource limits")

_PRELOADED = [
    *("cellweave.cli", "cellweave.settings", "cellweave.pipeline_registry", "scanpy"),
    *("cellweave.methods.hvae.model", "cellweave.methods.hvae.report"),
    *("mlflow", "mlflow.store.tracking.sqlalchemy_store"),
]
_SCRIPT = """
import logging, os, resource, sys
from kedro.framework.startup import bootstrap_project
from cellweave.cli import cli
from cellweave.training import resume

os.environ.update(environment)
bootstrap_project(project)
sys.stderr = open(log, "w", buffering=1)
os.dup2(sys.stderr.fileno(), 2)
logging.basicConfig(force=True, format="%(message)s")
logging.getLogger("cellweave").setLevel("INFO")
logging.getLogger("kedro").setLevel("CRITICAL")
resume.SAVE_SECONDS, resume._MOST_COST = 0.05, 1
exec(prelude)
cli(["run", "--pipeline", "hvae", "--params", params])
"""


class Job:
    def __init__(self, log, **names):
        # Forked from a process that has done the imports, which take longer than a run.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        log.touch()
        self.log = log
        self.process = context.Process(target=exec, args=(_SCRIPT, names | {"log": log}))
        self.process.start()

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert self.process.is_alive() and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)

    def wait_to_say(self, text):
        self.wait_for(lambda: text in self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.join()

    def finish(self, code=0):
        self.process.join(200)
        said = self.log.read_text()
        assert self.process.exitcode == code and "Traceback" not in said, said
        return said


@pytest.fixture
def start(run, project, store, source, output, tmp_path):
    def started(params="", prelude="", uri=store):
        params = f"input={source},output={output},hvae.max_steps=60,device=cpu,{params}"
        names = {"environment": {"MLFLOW_TRACKING_URI": uri}, "project": project}
        jobs.append(Job(tmp_path / f"{len(jobs)}.log", params=params, prelude=prelude, **names))
        return jobs[-1]

    jobs = []
    yield started
    for job in jobs:
        job.kill()


def results(output):
    """Every file's name, and the contents of those that hold no timing."""
    files = {str(p.relative_to(output)): p for p in output.glob("[!.]*/*")}
    if not files:
        return {}
    weights = HVAE.load(files["hvae/model.safetensors"], device="cpu").to_checkpoint().tensors
    same = {n: p.read_bytes() for n, p in files.items() if n.endswith((".npz", ".h5ad", ".csv"))}
    return dict.fromkeys(files) | same | {name: v.tobytes() for name, v in weights.items()}


@pytest.mark.slow
def test_twenty_kills_leave_whole_results_and_the_run_ends_as_an_unbroken_one(
    start, output, tmp_path, tracker
):
    versions = [f"seed={n},preprocess.n_top_genes={100 + n}" for n in range(2)]
    expected = []
    for number, params in enumerate(versions):
        began = time.monotonic()
        start(params + ("" if number else f",output={tmp_path / 'other'}")).finish()
        seconds = time.monotonic() - began
        expected.append(results(output if number else tmp_path / "other"))
    assert expected[0] != expected[1]

    moments = random.Random(0)
    for _ in range(20):
        absent = 1 - expected.index(results(output))
        job = start(versions[absent])
        job.process.join(moments.uniform(0, seconds))
        job.kill()
        if (output / ".cellweave" / "complete").exists():  # cut off between two renames
            start(versions[absent]).finish()
        assert results(output) in expected
    start(versions[0]).finish()
    assert results(output) == expected[0]
    assert {path.name for path in (output / ".cellweave").iterdir()} == {"lock", "summaries.json"}


@pytest.mark.slow
def test_a_killed_run_resumes_and_a_second_run_meanwhile_is_refused(
    start, output, tmp_path, tracker
):
    params = "hvae.max_steps=150"
    stalled = "import time, cellweave.training.loop as loop; judge = loop._judge\n"
    stalled += (
        "loop._judge = lambda s, *a: time.sleep(999 * (s.progress.step > 50)) or judge(s, *a)"
    )
    job = start(params, stalled)
    job.wait_for(lambda: list(output.glob(".cellweave/*/[!.]*.training-state")))
    assert "Another run is writing" in start(params).finish(1)
    job.kill()
    assert "Resuming at step" in start(params).finish()
    start(f"{params},output={tmp_path / 'other'}").finish()
    assert results(output) == results(tmp_path / "other")
    client = tracker()
    ours = client.search_runs(
        [client.get_experiment_by_name("cellweave").experiment_id], f"params.output = '{output}'"
    )
    assert [tracked.info.status for tracked in ours] == ["FINISHED", "FAILED", "KILLED"]


@pytest.mark.slow
def test_a_full_disk_is_one_message_and_costs_neither_results_nor_training(
    start, output, snapshot, tmp_path
):
    start().finish()
    before = {
        path: data for path, data in snapshot(output).items() if ".cellweave" not in path.parts
    }
    limited = """
from contextlib import contextmanager
from cellweave.shell.datasets import base

@contextmanager
def replacing(path, replacing=base.replacing):
    resource.setrlimit(resource.RLIMIT_FSIZE, ({size} if path.match({file!r}) else -1, -1))
    try:
        with replacing(path) as temporary:
            yield temporary
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))

base.replacing = replacing
"""
    for file, share in [
        ("preprocess/cells.h5ad", 0.01),
        ("preprocess/cells.h5ad", 0.99),
        ("hvae/model.safetensors", 0.5),
        ("hvae/history.csv", 0.5),
        ("hvae/embedding.npz", 0.5),
        ("hvae/cells.h5ad", 0.5),
        ("hvae/report.html", 0.5),
    ]:
        size = int(share * (output / file).stat().st_size)
        said = start("seed=1", limited.format(file=file, size=size)).finish(1)
        assert f"{file} cannot be written" in said and "File too large" in said
        assert {p: d for p, d in snapshot(output).items() if ".cellweave" not in p.parts} == before
    assert "Resuming at step 60." in start("seed=1").finish()


@pytest.mark.slow
def test_a_job_beyond_a_memory_cap_is_refused(start):
    cap = "import psutil, torch; cap = psutil.Process().memory_info().vms + 2 * 10**9\n"
    cap += "resource.setrlimit(resource.RLIMIT_AS, (cap, cap))"
    said = start("hvae.hidden_dim=8192,hvae.n_layers=2", cap).finish(1)
    assert "GB of memory" in said


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.slow
def test_an_unreachable_tracking_server_is_reported_before_anything_is_done(start, output):
    said = start(uri=f"http://127.0.0.1:{free_port()}").finish(1)
    assert "MLflow store cannot be opened" in said
    assert not output.exists()


@pytest.mark.slow
def test_a_tracking_server_that_fails_later_costs_no_model(start, store, output, tmp_path):
    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    port = free_port()
    serving = f"from mlflow.server import app; app.run('127.0.0.1', {port})"
    stores = {"FILE_STORE": f"sqlite:///{tmp_path}/server.db", "ARTIFACT_ROOT": str(tmp_path)}
    environment = os.environ | {f"_MLFLOW_SERVER_{name}": v for name, v in stores.items()}
    with subprocess.Popen([sys.executable, "-c", serving], env=environment) as server:
        try:
            while not answers():
                assert server.poll() is None
                time.sleep(0.1)
            job = start(uri=f"http://127.0.0.1:{port}")
            job.wait_to_say("Reading")
        finally:
            server.kill()
    assert "MLflow could not record" in job.finish()
    assert np.isfinite(np.load(output / "hvae" / "embedding.npz")["embedding"]).all()
    assert len(HVAE.load(output / "hvae", device="cpu").genes) == 150
