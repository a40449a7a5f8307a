"""Whole runs through ``kedro run``, with a real MLflow store."""

import json
import re
import signal
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellweave import HVAE


def runs(client):
    return client.search_runs([client.get_experiment_by_name("cellweave").experiment_id])


def test_a_run_writes_its_results_and_one_mlflow_run(run, small, source, output, tracker):
    original = source.read_bytes()
    run()
    assert source.read_bytes() == original

    arrays = np.load(output / "hvae" / "embedding.npz")
    cells = ad.read_h5ad(output / "hvae" / "cells.h5ad")
    assert arrays["obs_names"].tolist() == small.obs_names.tolist()
    assert arrays["batches"].tolist() == small.obs["batch"].tolist()
    assert arrays["labels"].tolist() == small.obs["label"].tolist()
    assert (cells.X != small.X).nnz == 0
    assert cells.obs["label"].tolist() == small.obs["label"].tolist()
    loaded = HVAE.load(output / "hvae" / "model.safetensors", device="cpu")
    for embedding in (cells.obsm["X_hvae"], loaded.get_latent_representation(small)):
        np.testing.assert_array_equal(embedding, arrays["embedding"])

    HVAE.setup_anndata(small)
    in_python = HVAE(small, max_steps=40)
    in_python.train(device="cpu")
    np.testing.assert_array_equal(in_python.get_latent_representation(), arrays["embedding"])

    client = tracker()
    (tracked,) = (r for r in runs(client) if r.data.params.get("output") == str(output))
    metrics = json.loads((output / "hvae" / "metrics.json").read_text())
    assert tracked.info.status == "FINISHED"
    assert tracked.data.params["hvae.max_steps"] == "40"
    assert tracked.data.metrics["hvae.scores.batch_mixing"] == metrics["scores"]["batch_mixing"]
    assert tracked.data.metrics["run.peak_memory_mb"] > 100
    assert tracked.data.tags["hvae.training.device"] == "cpu"
    assert len(client.get_metric_history(tracked.info.run_id, "hvae.curves.validation_loss")) == 20
    artifacts = {file.path for file in client.list_artifacts(tracked.info.run_id, "hvae")}
    assert artifacts >= {"hvae/report.html", "hvae/model.safetensors"}


@pytest.mark.parametrize(
    "params, options, message",
    [
        ("hvae.epoch=3", [], "Did you mean 'hvae.epochs'"),
        ("batch_key=donor", [], "no column 'donor'"),
        ("device=tpu", [], "no device 'tpu'"),
        ("markers=absent.txt", [], "absent.txt does not exist"),
        ("markers=pyproject.toml", [], "None of the markers"),
        ("input=README.md,overwrite=true", [], "not in a format"),
        ("input=null", [], "results of another input"),
        ("input={output}/preprocess/cells.h5ad,overwrite=true", [], "among the results"),
        ("", ["--runner", "ParallelRunner"], "Use ThreadRunner"),
        ("", ["--namespaces", "x"], "The tags are"),
        ("", ["--env", "absent"], "no folder conf/absent"),
        ("", ["--to-nodes", "train_hvae"], "hvae.train_model"),
        ("hvae.learning_rate=1e4", [], "diverged"),
    ],
)
def test_a_failure_is_one_message_and_leaves_earlier_results(
    run, output, snapshot, params, options, message
):
    run(pipeline="preprocess")
    before = snapshot(output)
    said = run(params.format(output=output), *options, fails=True)
    assert message in said.splitlines()[-1]
    assert snapshot(output) == before


@pytest.mark.usefixtures("diverging_at_step_20")
def test_a_diverged_run_is_marked_failed_and_keeps_good_weights(run, tracker):
    run(fails=True)
    latest = runs(tracker())[0]
    assert latest.info.status == "FAILED"
    assert [f.path for f in tracker().list_artifacts(latest.info.run_id)] == [
        "last_good.safetensors"
    ]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupted_run_is_marked_killed(tracker, source, output, snapshot, stop):
    params = f"input={source},output={output},hvae.epochs=100000,hvae.validation_fraction=0"
    command = [sys.executable, "-m", "kedro", "run", "--pipeline", "hvae", "--params", params]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("Training on" in line for line in process.stderr)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert runs(tracker())[0].info.status == "KILLED"
    assert [path.name for path in snapshot(output)] == ["lock"]


def test_changed_preprocessing_outdates_the_model(run, output):
    run()
    run(pipeline="preprocess")
    assert (output / "hvae").exists()
    own = f"input={output}/hvae/cells.h5ad,overwrite=true"
    assert "among the results" in run(own, pipeline="preprocess", fails=True)
    run("preprocess.n_top_genes=20", pipeline="preprocess")
    assert not (output / "hvae").exists()
    assert len(list(output.glob("outdated/hvae-*/model.safetensors"))) == 1


def test_query_cells_play_no_part_in_choosing_genes(run, small, source, output):
    def split():
        run("preprocess.query_fraction=0.2,preprocess.n_top_genes=30", pipeline="preprocess")
        return (ad.read_h5ad(output / "preprocess" / f"{n}.h5ad") for n in ("cells", "query"))

    reference, query = split()
    assert (reference.n_obs, query.n_obs) == (192, 48)
    small.X = small.X.toarray()
    small.X[small.obs_names.isin(query.obs_names), 100:] *= 50
    small.write_h5ad(source)
    pd.testing.assert_frame_equal(next(split()).var, reference.var)


def test_markup_in_names_stays_text(run, small, source, output):
    markup = "</script><img src=x onerror=alert(1)>"
    small.obs["batch"] = small.obs["batch"].cat.rename_categories([markup, "<b>two</b>"])
    small.obs["label"] = small.obs["label"].cat.rename_categories({"type 1": markup})
    small.write_h5ad(source)
    run()
    assert markup in np.load(output / "hvae" / "embedding.npz")["labels"]
    for report in output.glob("*/report.html"):
        body = report.read_text(encoding="utf-8").split("<body>")[-1]
        assert not re.search(r"(<|\\u003c)(img|b\b)", body)
        assert "onerror" in body


def test_one_batch_of_few_unlabelled_cells_runs(run, small, source, output):
    ad.AnnData(small.X[:12, 70:]).write_h5ad(source)
    run(pipeline="preprocess")
    assert "batch_key" in run(fails=True)
    run("batch_key=none")
    assert np.isfinite(np.load(output / "hvae" / "embedding.npz")["embedding"]).all()
    page = (output / "hvae" / "report.html").read_text(encoding="utf-8")
    assert "There is one batch" in page
    assert "without the marker head" in page


def test_identical_cells_still_get_their_results(run, small, source, output):
    ad.AnnData(small.X[[0] * 80], small.obs[:80], small.var).write_h5ad(source)
    run()
    assert np.load(output / "hvae" / "embedding.npz")["embedding"].shape == (80, 40)


@pytest.mark.slow
def test_the_demo_says_what_it_is(run, output):
    run("input=null,hvae.max_steps=null")
    assert "Simulated demo data" in (output / "hvae" / "report.html").read_text(encoding="utf-8")
    metrics = json.loads((output / "hvae" / "metrics.json").read_text())
    assert metrics["pca_scores"]["batch_mixing"] < 0.2 < 0.85 < metrics["scores"]["batch_mixing"]
