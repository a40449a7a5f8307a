"""The default command beside the usual scanpy script: python -m benchmarks.whole_command

Each is a whole process, start-up included. The large input is drawn from the small one's cells.
"""

import os
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np

from benchmarks import cases
from benchmarks.command import measured

SCRIPT = """
import sys, harmonypy, numpy as np, scanpy as sc
adata = sc.read_h5ad(sys.argv[1])
adata.var["mt"] = adata.var_names.str.startswith("MT-")
sc.pp.calculate_qc_metrics(adata, qc_vars=["mt"], inplace=True)
sc.pp.scrublet(adata, batch_key="batch", threshold=0.25)
adata.layers["counts"] = adata.X.copy()
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata, n_top_genes=2000, batch_key="batch")
sc.pp.pca(adata, n_comps=30)
result = harmonypy.run_harmony(adata.obsm["X_pca"].astype(float), adata.obs, "batch")
adata.obsm["X_harmony"] = np.asarray(result.Z_corr)
sc.pp.neighbors(adata, use_rep="X_harmony")
sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
sc.tl.umap(adata)
sc.tl.rank_genes_groups(adata, "leiden", method="wilcoxon")
adata.write_h5ad(sys.argv[2])
"""


def enlarged(adata: ad.AnnData, n_cells: int) -> ad.AnnData:
    """Each cell keeps a random half of its counts."""
    rng = np.random.default_rng(0)
    rows = rng.integers(adata.n_obs, size=n_cells)
    counts = adata.X[rows]
    counts.data = rng.binomial(counts.data, 0.5).astype(np.int32)
    counts.eliminate_zeros()
    return ad.AnnData(counts, adata.obs.iloc[rows].set_axis(map(str, range(n_cells))), adata.var)


def main() -> None:
    small = cases.load("pancreas_tech", 0)
    for adata in (small, enlarged(small, 50_000)):
        with tempfile.TemporaryDirectory() as folder:
            adata.write_h5ad(source := Path(folder, "cells.h5ad"))
            os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
            given = f"input={source},output={folder}/results,device=cpu"
            for name, arguments in [
                ("cellweave", ["-m", "cellweave", "run", "--params", given]),
                ("script", ["-c", SCRIPT, str(source), f"{folder}/usual.h5ad"]),
            ]:
                print(
                    adata.n_obs,
                    name,
                    "{:.0f} s, {:.1f} GB".format(*measured(*arguments)),
                    flush=True,
                )


if __name__ == "__main__":
    main()
