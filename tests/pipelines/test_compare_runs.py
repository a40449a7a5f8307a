import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellweave.methods.compare.simulation import simulate_study
from cellweave.methods.splicing.simulation import simulate_splicing

PAIRED = "sample_key=donor+condition,compare.covariates=donor"


@pytest.mark.slow
def test_a_study_goes_from_counts_to_named_groups_and_changes(run, source, output, tmp_path):
    adata = simulate_study(3, 120, 80)
    del adata.obs["label"]
    adata.X = adata.X.multiply(np.arange(adata.n_obs)[:, None] != 5).tocsr()
    adata.var["gene_symbols"] = adata.var_names.where(np.arange(80) % 4 > 0)
    adata.var_names = [f"ENSG{n:011}" for n in range(80)]
    adata.write_h5ad(source)
    run(
        "condition_key=condition,hvae.categorical_covariate_keys=donor,hvae.max_steps=150",
        pipeline=None,
    )
    run(f"reference={output},output={tmp_path / 'new'}", pipeline="hvae_predict")
    (names := tmp_path / "names.csv").write_text("cluster,name\n0,=mine\n")
    run(f"cluster_names={names}", pipeline="rename", quick=False)
    (sets := tmp_path / "sets.gmt").write_text("\t".join(["some", "-", *adata.var_names[:9]]))
    run(f"{PAIRED},gene_sets={sets}", pipeline="compare", quick=False)

    folder, obs = output / "compare", ad.read_h5ad(output / "cells.h5ad").obs
    cells = pd.read_csv(folder / "cell_counts.csv").groupby("group")["cells"].sum()
    assert cells.sum() == obs["kept"].sum() and {"'=mine", "cluster 1"} <= set(cells.index)
    assert set(pd.read_csv(folder / "gene_sets.csv")["set"]) == {"some"}
    metrics = (folder / "metrics.json").read_text()
    (folder / "report.html").unlink()
    run("", "--tags", "report", pipeline="compare", quick=False)
    assert (folder / "metrics.json").read_text() == metrics and (folder / "report.html").exists()
    run("cleanup.resolution=2", pipeline="cleanup", quick=False)
    assert not folder.exists()


def test_junctions_are_compared_by_event(run, source, output):
    adata = simulate_splicing(400, 60, n_types=2, n_samples=6, design="nested")
    adata.obs["arm"] = np.where(adata.obs.pop("label") == "type 1", "WT", "ko")
    adata.write_h5ad(source)
    assert "constant within each sample: 'arm'" in run(
        "sample_key=sample", pipeline="compare", fails=True
    )
    run("sample_key=sample,condition_key=arm", pipeline="compare")
    metrics = json.loads((output / "compare" / "metrics.json").read_text())
    assert (
        metrics["changes"]["events"]
        == (pd.read_csv(output / "compare/events.csv")["fdr"] < 0.05).sum()
        > 3
    )
