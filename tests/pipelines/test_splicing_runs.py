import json

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellweave import EDDISPLICE
from cellweave.core import limits
from cellweave.methods.splicing.simulation import simulate_splicing

QUICK = "splice_vae.max_steps=60"


@pytest.fixture
def small():
    return simulate_splicing(240, 80, effect=2.5)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.slow
def test_gene_counts_make_the_joint_model(run, small, source, output, tmp_path, monkeypatch):
    rng, types = np.random.default_rng(0), pd.factorize(small.obs["label"])[0]
    genes = ad.AnnData(
        sparse.csr_matrix(rng.poisson(rng.lognormal(0, 1, (3, 50))[types])), small.obs
    )
    genes.var_names = "gene" + genes.var_names
    small[20:].copy().write_h5ad(source)
    ad.AnnData(genes.X, genes.obs[[]], genes.var)[:200].copy().write_h5ad(tmp_path / "genes.h5ad")
    small.obs[["label"]].to_csv(table := tmp_path / "cells.csv")
    run(
        f"{QUICK},cell_table={table},splice_vae.expression={tmp_path / 'genes.h5ad'}",
        pipeline="splice_vae",
    )
    cells = ad.read_h5ad(output / "splice_vae" / "cells.h5ad")
    kinds = cells.obs["modalities"].value_counts().to_dict()
    assert kinds == {"both": 180, "splicing": 40, "expression": 20}
    assert cells.obs["label"].notna().all()
    imputed = ad.read_h5ad(output / "splice_vae" / "expression.h5ad")
    assert imputed.obs_names.equals(small.obs_names[200:])
    assert metrics(output / "splice_vae")["events_within_types"] <= 1

    with h5py.File(both := tmp_path / "both.h5mu", "w") as file:
        ad.io.write_elem(file, "obs", small.obs[[]])
        for name, part in [("splicing", small[20:]), ("rna", genes[:200])]:
            ad.io.write_elem(file.require_group("mod"), name, part.copy())
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 0)
    run(f"input={both},reference={output},output={tmp_path / 'new'}", pipeline="splice_vae_predict")
    again = np.load(tmp_path / "new" / "splice_vae_predict" / "embedding.npz")["embedding"]
    np.testing.assert_allclose(again, cells.obsm["X_splice"], atol=1e-4)
    run(f"{QUICK},input={both},output={tmp_path / 'disk'}", pipeline="splice_vae")
    again = np.load(tmp_path / "disk" / "splice_vae" / "embedding.npz")["embedding"]
    np.testing.assert_allclose(again, cells.obsm["X_splice"], atol=1e-4)


@pytest.mark.slow
def test_results_are_complete_and_serve_cleanup_and_new_cells(run, small, source, output, tmp_path):
    small.X = sparse.diags(np.arange(240) != 4, dtype=int) @ small.X
    small.write_h5ad(source)
    run("sample_key=sample", pipeline="splice_vae")
    folder = output / "splice_vae"
    cells, psi = (ad.read_h5ad(folder / f"{name}.h5ad") for name in ("cells", "psi"))
    assert (cells.X != small.X).nnz == 0 and cells.obs["qc_events"].iloc[4] == 0
    model = EDDISPLICE.load(folder, small, device="cpu")
    np.testing.assert_allclose(cells.obsm["X_splice"], model.get_latent_representation(), atol=1e-5)
    np.testing.assert_allclose(psi.X, model.get_normalized_splicing(), atol=1e-3)
    np.testing.assert_allclose(psi.layers["posterior"], model.get_posterior_splicing(), atol=1e-3)
    found = pd.read_csv(folder / "differential.csv").query("fdr < 0.05")
    assert small.var["is_changed"][found["junction"]].mean() > 0.85
    assert metrics(folder)["verdict"] == "Cells differ in splicing, and the model predicts how."
    assert metrics(folder)["tested_between_cells_only"] == []

    run("input=null,cleanup.source=splice_vae,cleanup.no_plots=true", pipeline="cleanup")
    assert metrics(output / "cleanup_splice_vae")["cells"] == 240

    simulate_splicing(90, 80, effect=2.5, cells_seed=1)[:, :0:-1].copy().write_h5ad(source)
    run(f"reference={output},output={tmp_path / 'new'}", pipeline="splice_vae_predict")
    summary = metrics(tmp_path / "new" / "splice_vae_predict")
    assert summary["events"] == 79 and summary["label_accuracy"]["latent"] > 0.85
    page = (tmp_path / "new" / "splice_vae_predict" / "report.html").read_text(encoding="utf-8")
    assert "only ranked" in page


def test_a_folder_of_star_files_runs_without_labels(run, output, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "star"
    folder.mkdir()
    for cell in range(12):
        introns = [
            (1000 * event, 1000 * event + end) for event in range(1, 9) for end in (200, 400)
        ]
        rows = (f"chr1\t{a}\t{b}\t1\t1\t1\t{rng.integers(1, 20)}\t0\t30\n" for a, b in introns)
        (folder / f"cell{cell}SJ.out.tab").write_text("".join(rows))
    run(f"{QUICK},input={folder},splice_vae.write_psi=false", pipeline="splice_vae")
    assert metrics(output / "splice_vae")["events"] == 8
    assert not {"psi.h5ad", "differential.csv"} & {p.name for p in output.glob("splice_vae/*")}
    run(f"input={folder},reference={output},output={tmp_path}/new", pipeline="splice_vae_predict")
    embeddings = (np.load(p)["embedding"] for p in tmp_path.glob("*/splice_vae*/embedding.npz"))
    np.testing.assert_allclose(*embeddings, atol=1e-5)


def test_misuse_is_one_message_and_writes_nothing(run, output):
    for params, message in [
        ("sample_key=mouse", "Set sample_key to one of"),
        ("splice_vae.continuous_covariate_keys=label", "not a number"),
        ("counts_layer=reads", "reads"),
    ]:
        assert message in run(params, pipeline="splice_vae", fails=True).splitlines()[-1]
    assert not list(output.glob("[!.]*"))
