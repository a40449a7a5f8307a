"""Whole runs in several processes, on the loopback interface."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface"),
]

RUN = ["-m", "kedro", "run", "--pipeline", "hvae", "--params"]


def statuses(client, output):
    experiments = [client.get_experiment_by_name("cellweave").experiment_id]
    return [r.info.status for r in client.search_runs(experiments, f"params.output = '{output}'")]


def embedding(output):
    return np.load(output / "hvae" / "embedding.npz")["embedding"]


def test_two_agents_make_one_run_and_a_killed_rank_resumes_to_the_same(
    tracker, source, output, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    params = f"input={source},hvae.max_steps=150,hvae.batch_size=32,device=cpu"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    agents = [
        subprocess.Popen(
            [*torchrun, f"--node-rank={rank}", *RUN, f"{params},output={tmp_path / 'agents'}"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        )
        for rank in range(2)
    ]
    assert [agent.wait(300) for agent in agents] == [0, 0]
    assert statuses(tracker(), tmp_path / "agents") == ["FINISHED"]

    eager = "from cellweave.training import resume; resume.SAVE_SECONDS = 0.3"
    eager += "; from kedro.framework.cli import main; main()"
    command = [sys.executable, "-c", eager, *RUN[2:], f"{params},output={output},devices=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as leader:
        while not list(output.glob(".cellweave/*/[!.]*.training-state")):
            assert leader.poll() is None, leader.stderr.read()
            time.sleep(0.02)
        (worker,) = psutil.Process(leader.pid).children()
        worker.kill()
        said = leader.communicate(timeout=100)[1]
    assert leader.returncode == 1 and "training processes was lost" in said
    assert "Traceback" not in said

    assert (
        "Resuming at" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )
    np.testing.assert_array_equal(embedding(output), embedding(tmp_path / "agents"))
    assert statuses(tracker(), output) == ["FINISHED", "FAILED"]
