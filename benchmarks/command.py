"""The time and peak memory of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from anndata import AnnData


def peak_memory(pid: int) -> float:
    """Peak resident GB, on Linux; 0 once the process has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e9


def measured(*arguments: str) -> tuple[float, float]:
    """Seconds and peak resident GB (on Linux) of one Python process."""
    start = time.perf_counter()
    command, quiet = [sys.executable, *arguments], subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet)
    # The child's own high-water mark: its rusage would include this process's.
    peak = 0.0
    while process.poll() is None:
        peak = peak_memory(process.pid) or peak
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, peak


def run_pipeline(pipeline: str, **params: object) -> tuple[float, float]:
    given = ",".join(f"{name}={value}" for name, value in (params | {"device": "cpu"}).items())
    return measured("-m", "kedro", "run", "--pipeline", pipeline, "--params", given)


def run_afresh(pipeline: str, adata: AnnData, **params: object) -> tuple[float, float]:
    """With an input file, an output and an MLflow store that are removed afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        adata.write_h5ad(source := Path(folder, "cells.h5ad"))
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        return run_pipeline(pipeline, input=source, output=f"{folder}/results", **params)
