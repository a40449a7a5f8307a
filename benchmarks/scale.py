"""Streamed files, and the recall of the approximate index: python -m benchmarks.scale [folder]

It needs 20 GB of disk. A ``folder`` keeps the simulated files for another time.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
from sklearn.metrics import adjusted_rand_score, f1_score

from benchmarks import peers
from benchmarks.command import measured
from benchmarks.large_files import write_counts
from cellweave.graph.neighbours import approximate_neighbours, exact_neighbours

RUNS = [(1_000_000, "__default__")]


def run(folder: Path, n_cells: int, pipeline: str) -> None:
    source, output = folder / f"{n_cells}.h5ad", folder / f"results {n_cells}"
    if not source.exists():
        write_counts(source, n_cells)
    params = f"input={source},output={output},device=cpu"
    seconds, peak = measured("-m", "kedro", "run", "--pipeline", pipeline, "--params", params)
    metrics = json.loads((output / "hvae" / "metrics.json").read_text())
    print(
        f"{n_cells:,} cells, {pipeline}: {seconds:.0f} s ({metrics['training']['seconds']:.0f} s "
        f"training), {peak:.2f} GB, batch mixing {metrics['scores']['batch_mixing']:.2f}, "
        f"label purity {metrics['scores']['label_purity']:.2f}",
        flush=True,
    )


def report_recall(output: Path) -> None:
    cleaned = np.load(output / "cleanup" / "confidence.npz")
    agreement = adjusted_rand_score(cleaned["labels"], cleaned["clusters"])
    print(f"ARI of clusters and planted types: {agreement:.3f}")
    is_rare = cleaned["labels"] == "type 0"
    best = max(
        f1_score(is_rare, cleaned["clusters"] == c) for c in set(cleaned["clusters"][is_rare])
    )
    print(f"F1 of the best cluster for the type of {is_rare.sum()} cells: {best:.2f}")
    points = np.random.default_rng(0).permutation(cleaned["embedding"])
    fitted, others = points[:50_000], points[50_000:55_000]
    for k in (5, 60):
        found, exact = (f(fitted, k, others) for f in (approximate_neighbours, exact_neighbours))
        recall = (found.indices[:, :, None] == exact.indices[:, None]).any(2).mean()
        print(f"Recall of {k} neighbours among 50,000 cells: {recall:.3f}")


def report_scvi(source: Path, n_cells: int) -> None:
    """Its default is 8 epochs for a million cells. Timed in memory, on a sample's 2,000 genes."""
    backed = ad.read_h5ad(source, backed="r")
    sample = peers.variable_genes(backed[:: backed.n_obs // 20_000].to_memory())
    epochs = min(400, round(20_000 / n_cells * 400))
    _, one, three = (peers.scvi(sample, 0, timed)[1] for timed in (1, 1, 3))
    seconds = (three - one) / 2 * epochs * n_cells / sample.n_obs
    print(f"scVI's default training on {n_cells:,} cells, scaled: {seconds:.0f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else temporary)
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{temporary}/mlflow.db"
        for n_cells, pipeline in RUNS:
            run(folder, n_cells, pipeline)
        report_recall(folder / f"results {n_cells}")
        report_scvi(folder / f"{n_cells}.h5ad", n_cells)


if __name__ == "__main__":
    main()
