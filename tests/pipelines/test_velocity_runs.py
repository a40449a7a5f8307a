import json
import shutil
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellweave.core import limits
from cellweave.methods.velocity.simulation import simulate_velocity


@pytest.fixture
def small():
    return simulate_velocity(300, 50)


@pytest.fixture
def velocity(run, output):
    def result(params="", pipeline="velocity"):
        run(f"velocity.max_steps=150,{params}", pipeline=pipeline)
        metrics = json.loads((output / pipeline / "metrics.json").read_text())
        return ad.read_h5ad(output / pipeline / "cells.h5ad"), metrics

    return result


@pytest.mark.slow
def test_results_are_complete_and_open_in_scvelo(velocity, small, source, output, tracker):
    small.obs["latent_time"], small.var["fit_u0"] = "mine", 9.0
    small.obsm["X_umap"] = np.column_stack([small.obs["true_time"], np.arange(300) % 17])
    small.layers["spliced"] = sparse.diags(np.arange(300) != 7, dtype=int) @ small.X
    small.layers["unspliced"] = (
        sparse.diags(np.arange(300) != 3, dtype=int) @ small.layers["unspliced"]
    )
    small.obs["batch"] = np.where(np.arange(300) % 9, "a", None)
    small.write_h5ad(source)
    cells, metrics = velocity()
    assert pd.read_csv(output / "velocity" / "dropped_cells.csv")["cell"].tolist() == [
        "cell3",
        "cell7",
    ]
    assert len(pd.read_csv(output / "velocity" / "dropped_genes.csv")) == 50 - cells.n_vars
    for name in ("Ms", "Mu", "velocity", "fit_t"):
        assert np.isfinite(cells.layers[name]).all()
    assert (
        cells.layers["unspliced"] != small[cells.obs_names, cells.var_names].layers["unspliced"]
    ).nnz == 0
    assert set(cells.obs["input_latent_time"]) == {"mine"} and "fit_u0" not in cells.var
    assert cells.obsm["X_velovi"].shape == (298, 10)
    assert np.mean(cells.obsm["velocity_umap"][:, 0] > 0) > 0.8
    assert metrics["verdict"] == "These velocities are trustworthy."
    assert metrics["cbdir"]["space"] > 0.2

    client = tracker()
    latest = client.search_runs([client.get_experiment_by_name("cellweave").experiment_id])[0]
    assert latest.data.metrics["velocity.checks.between_fits"] == metrics["checks"]["between_fits"]

    with warnings.catch_warnings(action="ignore"):
        import scvelo as scv

        ours = cells.obsm["velocity_umap"].copy()
        scv.tl.velocity_embedding(cells, basis="umap", autoscale=False)
        own_time = cells.obs["latent_time"].copy()
        scv.tl.latent_time(cells)
    assert cells.obs["latent_time"].corr(own_time) > 0.8
    assert np.corrcoef(ours[:, 0], cells.obsm["velocity_umap"][:, 0])[0, 1] > 0.8


@pytest.mark.slow
def test_results_are_the_same_from_disk(velocity, small, source, output, monkeypatch):
    small.layers["spliced"] = sparse.diags(np.arange(300) != 7, dtype=int) @ small.X
    small.write_h5ad(source)
    held = velocity("velocity.fates=false")[0]
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 0)
    streamed = velocity("velocity.fates=false,velocity.n_top_genes=1999")[0]
    for name in ("Ms", "Mu", "velocity", "fit_t", "spliced", "unspliced", None):
        pd.testing.assert_frame_equal(streamed.to_df(name), held.to_df(name), atol=1e-5)
    np.testing.assert_allclose(streamed.obs["latent_time"], held.obs["latent_time"], atol=0.01)
    assert ad.read_h5ad(output / "cells.h5ad").shape == held.shape
    stored = shutil.copy(output / "velocity" / "model.safetensors", output.parent)
    new = velocity(f"reference={stored},velocity_predict.fates=false", "velocity_predict")[0]
    np.testing.assert_allclose(new.layers["Ms"], held.layers["Ms"], atol=1e-4)


@pytest.mark.slow
def test_a_guided_report_says_so(velocity, small, source, output):
    small.obs["day"] = [f"day {time // 5:.0f}" for time in small.obs["true_time"]]
    small.write_h5ad(source)
    metrics = velocity("velocity.root=stage 1,velocity.time_key=day")[1]
    assert metrics["checks"]["with_guide"] > 0.5 and metrics["cbdir"]["unguided_space"] > 0.1
    assert (
        "guided by root=stage 1 and time_key=day" in (output / "velocity/report.html").read_text()
    )
    assert set(pd.read_csv(output / "velocity" / "drivers.csv")["fate"]) == {"stage 4"}


@pytest.mark.slow
def test_backward_transitions_are_reported_and_change_no_arrow(velocity):
    first = velocity()[0]
    cells, metrics = velocity("velocity.transitions=stage 2>stage 1;Stage 3 -> stage 2")
    assert metrics["verdict"] == "These velocities are not to be trusted."
    np.testing.assert_array_equal(cells.layers["velocity"], first.layers["velocity"])


@pytest.mark.slow
def test_new_cells_use_the_references_kinetics(velocity, source, output):
    reference = velocity()[0]
    output.rename(output.with_name("reference"))
    new = simulate_velocity(200, 50, cells_seed=1)
    new = new[:, new.var_names != reference.var_names[0]][:, ::-1].copy()
    del new.obs["label"]
    new.write_h5ad(source)
    cells, metrics = velocity(f"reference={output.with_name('reference')}", "velocity_predict")
    assert set(cells.var_names) == set(reference.var_names[1:])
    pd.testing.assert_series_equal(
        cells.var["fit_beta"], reference.var["fit_beta"][cells.var_names]
    )
    dynamic = cells.var_names[cells.var["is_dynamic"]]
    truth = new.to_df("true_velocity")[dynamic]
    assert cells.to_df("velocity")[dynamic].corrwith(truth).median() > 0.85
    assert "training" not in metrics


@pytest.mark.slow
def test_batches_are_corrected_only_when_named(velocity, run, small, source, output):
    second = np.arange(300) % 2 == 1
    factors = np.where(second[:, None] & (np.arange(50) % 2 == 0), 5, 1)
    for name in ("spliced", "unspliced"):
        small.layers[name] = small.layers[name].multiply(factors).tocsr()
    small.X, small.obs["batch"] = small.layers["spliced"], second.astype(str)
    small.write_h5ad(source)

    def mixing(params):
        graph = velocity(params)[0].obsp["distances"].tocoo()
        return np.mean(second[graph.row] != second[graph.col])

    assert mixing("") < 0.1
    assert mixing("batch_key=batch") > 0.35
    run("counts_layer=X")
    assert mixing("velocity.embedding=X_hvae") > 0.3
    run("counts_layer=X,seed=1")
    assert len(list(output.glob("outdated/velocity-*"))) == 1


@pytest.mark.slow
def test_a_file_of_moments_alone_is_enough(velocity, source):
    first = velocity()[0]
    ad.AnnData(
        None, first.obs[[]], first.var[[]], layers={n: first.layers[n] for n in ("Ms", "Mu")}
    ).write_h5ad(source)
    np.testing.assert_allclose(velocity()[0].layers["Ms"], first.layers["Ms"], atol=1e-6)


@pytest.mark.slow
def test_results_can_be_run_again(velocity, small, source):
    small.var["fit_alpha"] = 9.0
    small.write_h5ad(source)
    velocity()[0].write_h5ad(source)
    cells, metrics = velocity()
    assert set(cells.var["input_fit_alpha"]) == {9} and "cbdir" in metrics


def test_misuse_is_one_message_and_writes_nothing(run, output):
    for params, pipeline, message in [
        ("velocity.transitions=stage 1>stage 9", "velocity", "names 'stage 9'"),
        ("velocity.transitions=stage 1", "velocity", "pairs of labels"),
        ("velocity.basis=umap", "velocity", "no map 'umap'"),
        ("velocity.embedding=X_hvae", "velocity", "no embedding 'X_hvae'"),
        ("velocity.min_shared_counts=1e6", "velocity", "0 of 50 genes"),
        ("batch_key=donor", "velocity", "no column 'donor'"),
        ("", "velocity_predict", "Set reference"),
    ]:
        assert message in run(params, pipeline=pipeline, fails=True).splitlines()[-1]
    assert not list(output.glob("[!.]*"))
