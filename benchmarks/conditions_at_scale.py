"""``compare`` on a million cells, beside a script: python -m benchmarks.conditions_at_scale"""

import os
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.command import measured, run_pipeline
from cellweave.data.large.streamed import StreamedCounts
from cellweave.io.formats.h5ad import write_with_counts

SAMPLES, CELLS_PER_SAMPLE, GROUPS, GENES = 100, 10_000, 20, 1000
SCRIPT = """
import sys, pandas as pd, scanpy as sc
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats
sums = sc.get.aggregate(sc.read_h5ad(sys.argv[1]), ["label", "batch", "arm"], "sum")
tables = []
for label, obs in sums.obs.groupby("label"):
    counts = sums[obs.index].to_df("sum").astype(int)
    model = DeseqDataSet(counts=counts, metadata=obs, design="~arm", quiet=True)
    model.deseq2()
    test = DeseqStats(model, ["arm", "treated", "control"], quiet=True)
    test.summary()
    tables.append(test.results_df)
pd.concat(tables).to_csv(sys.argv[2])
"""


def write_study(path: Path) -> None:
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(-2, 1, (GROUPS, GENES))
    groups = rng.integers(GROUPS, size=(SAMPLES, CELLS_PER_SAMPLE))
    rates = ((profiles * rng.lognormal(0, 0.2, profiles.shape))[own] for own in groups)
    counts = StreamedCounts.of(sparse.csr_matrix(rng.poisson(r), dtype=np.int32) for r in rates)
    samples = np.arange(SAMPLES).repeat(CELLS_PER_SAMPLE)
    obs = {
        "batch": samples,
        "label": groups.ravel(),
        "arm": np.where(samples % 2, "treated", "control"),
    }
    table = pd.DataFrame(obs).astype(str).astype("category").rename(index=str)
    write_with_counts(
        ad.AnnData(counts, table, pd.DataFrame(index=[f"g{n}" for n in range(GENES)])), path
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_study(source := Path(folder, "cells.h5ad"))
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        print(f"The file has {source.stat().st_size / 1e9:.1f} GB.")
        ours = run_pipeline(
            "compare", input=source, output=f"{folder}/results", condition_key="arm"
        )
        print("cellweave: {:.0f} s, {:.1f} GB".format(*ours), flush=True)
        theirs = measured("-c", SCRIPT, str(source), f"{folder}/usual.csv")
        print("script: {:.0f} s, {:.1f} GB".format(*theirs))


if __name__ == "__main__":
    main()
