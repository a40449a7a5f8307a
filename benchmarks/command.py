"""The whole command's time besides training, and its peak memory: python -m benchmarks.command"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import anndata as ad
import numpy as np
from scipy import sparse

from benchmarks import cases


def measured(*arguments: str) -> tuple[float, float]:
    """Seconds and peak resident GB (on Linux) of one Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    # The child's own high-water mark: its rusage would include this process's.
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    while process.poll() is None:
        for line in status.read_text().splitlines():
            peak = int(line.split()[1]) if line.startswith("VmHWM") else peak
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, peak * 1024 / 1e9


def run_hvae(source: Path) -> tuple[float, float, float]:
    """Total seconds, training seconds and peak GB of a run that creates its MLflow store."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        params = f"input={source},output={folder}/results,device=cpu"
        seconds, peak = measured("-m", "kedro", "run", "--pipeline", "hvae", "--params", params)
        metrics = json.loads(Path(folder, "results/hvae/metrics.json").read_text())
    return seconds, metrics["training"]["seconds"], peak


def write_wide_file(path: Path) -> None:
    """20,000 cells by 30,000 genes, 2% of them non-zero."""
    rng = np.random.default_rng(0)
    counts = sparse.random(20_000, 30_000, 0.02, "csr", np.float32, rng)
    counts.data = rng.geometric(0.5, counts.nnz).astype(np.float32)
    adata = ad.AnnData(counts)
    adata.obs["batch"] = rng.choice(list("abcd"), 20_000)
    adata.write_h5ad(path)


def main() -> None:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    imports = median(measured("-c", "import torch, scanpy, mlflow")[0] for _ in range(3))
    runs = [run_hvae(cases.DATA / "kang_ifnb.h5ad") for _ in range(3)]
    rest = median(total - training for total, training, _ in runs)
    print(
        f"kang_ifnb: {median(run[0] for run in runs):.1f} s in all, {rest:.1f} s besides training"
    )
    print(f"That is {rest / imports:.1f} times the {imports:.1f} s of the three imports")
    with tempfile.TemporaryDirectory() as folder:
        write_wide_file(Path(folder, "wide.h5ad"))
        total, training, peak = run_hvae(Path(folder, "wide.h5ad"))
    print(f"20,000 x 30,000 at 2%: {total:.1f} s, {training:.1f} s of it training, {peak:.2f} GB")


if __name__ == "__main__":
    main()
