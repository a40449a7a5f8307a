"""The joined file, the clusters' names and their correction, and clustering a part again."""

import os

import anndata as ad
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

from cellweave.methods.hvae.simulation import simulate_batches


def joined(output):
    return ad.read_h5ad(output / "cells.h5ad")


def test_one_file_joins_the_pipelines_and_serves_scanpy(run, small, output):
    run(pipeline="supervised")
    run(f"reference={output}", pipeline=None)
    cells = joined(output)
    assert (cells.X != small.X).nnz == 0
    assert {"qc_counts", "clusters", "kept", "reason", "doublet_score"} <= set(cells.obs)
    assert {"X_hvae", "X_umap", "X_supervised"} <= set(cells.obsm)
    assert (cells.obs["cluster_name"].astype(str) == cells.obs["label"].astype(str)).mean() > 0.9
    mpl.use("agg")
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2, resolution=0.2)
    assert cells.obs["leiden"].nunique() >= 3
    assert sc.pl.umap(cells, color="cluster_name", show=False).collections
    assert sc.pl.dotplot(cells, cells.var_names[:3], "clusters", show=False)


def test_a_users_file_is_never_lost(run, source, output):
    run(pipeline="preprocess")
    assert "among the results" in run(f"input={output}/cells.h5ad,overwrite=true", fails=True)
    cells = joined(output)
    cells.obs["mine"] = 1
    cells.write_h5ad(output / "cells.h5ad")
    run(pipeline="preprocess")
    assert "mine" in ad.read_h5ad(next(output.glob("outdated/cells-*.h5ad"))).obs
    assert "mine" not in joined(output).obs

    theirs = source.rename(source.with_name("cells.h5ad"))
    before = theirs.read_bytes()
    run(f"input={theirs},output={theirs.parent}", pipeline="preprocess")
    assert theirs.read_bytes() == before


@pytest.mark.slow
def test_names_are_corrected_until_the_clusters_change(run, output, tmp_path):
    def rename(table, **options):
        return run(f"cluster_names={table}", pipeline="rename", quick=False, **options)

    run(pipeline=None)
    table = pd.read_csv(output / "cleanup" / "names.csv")
    table.loc[0, "name"] = "=mine"
    table.to_csv(saved := tmp_path / "names.csv", sep=";", index=False)
    rename(saved)
    obs = joined(output).obs
    assert ((obs["cluster_name"] == "=mine") == (obs["clusters"] == "0")).all()
    (typed := tmp_path / "typed.csv").write_text("cluster,name\n99,T\n")
    assert "no cluster '99'" in rename(typed, fails=True)

    typed.write_text("cluster,name\n0,T\n")
    os.utime(typed, (0, 0))
    run("cleanup.resolution=5", pipeline="cleanup", quick=False)
    assert "=mine" not in set(joined(output).obs["cluster_name"])
    assert "given to other clusters" in rename(saved, fails=True)
    assert "older than the clusters" in rename(typed, fails=True)


def test_mistakes_show_before_training(run, tmp_path, caplog):
    (table := tmp_path / "types.csv").write_text("type,gene\nT,absent\n")
    assert "None of the genes" in run(f"type_markers={table}", pipeline=None, fails=True)
    assert "no column 'lane'" in run("sample_key=lane", pipeline=None, fails=True)
    assert "Training on" not in caplog.text


@pytest.mark.slow
def test_a_type_is_clustered_again(run, source, output):
    adata = simulate_batches(450, 200, n_types=3, n_batches=2)
    adata.obs["truth"] = adata.obs["label"]
    adata.obs["label"] = np.where(adata.obs["truth"] == "type 1", "alone", "Both")
    adata.write_h5ad(source)
    run("cleanup.labels=true", pipeline=None)
    said = run("cleanup.subcluster=T", pipeline="cleanup", quick=False, fails=True)
    assert "no cluster or type 'T'" in said
    run("cleanup.labels=true,cleanup.subcluster=both", pipeline="cleanup", quick=False)
    obs = joined(output).obs.query("kept")
    table = pd.crosstab(obs["clusters"], obs["truth"])
    assert {"alone", "Both_0", "Both_1"} <= set(table.index)
    assert table.max(axis=1).sum() > 0.97 * len(obs)
