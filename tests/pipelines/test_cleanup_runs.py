import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest

KEYS = {"embedding", "batches", "labels", "obs_names", "clusters", "confidence", "tsne", "kept"}
KEYS |= {"umap", "reason", "doublet_score"}


def test_the_default_pipeline_cleans_and_keeps_every_cell(run, small, source, output, tracker):
    small.obs["clusters"] = small.obs.pop("label")
    small.write_h5ad(source)
    run("label_key=clusters,cleanup.quantil_max=1,cleanup.resolution=2", pipeline=None)
    folder = output / "cleanup"
    everything, filtered = (np.load(folder / f"{name}.npz") for name in ("confidence", "filtered"))
    kept = everything["kept"]
    assert set(everything) == set(filtered) == KEYS | {"supported"}
    assert 0 < kept.sum() < 240
    for key, values in np.load(output / "hvae" / "embedding.npz").items():
        np.testing.assert_array_equal(everything[key], values)
    for key in KEYS:
        np.testing.assert_array_equal(filtered[key], everything[key][kept])

    cells = ad.read_h5ad(folder / "cells.h5ad")
    assert (cells.X != small.X).nnz == 0
    assert cells.obs["input_clusters"].tolist() == small.obs["clusters"].tolist()
    for key in ("clusters", "confidence", "kept"):
        assert cells.obs[key].tolist() == everything[key].tolist()
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(folder / "markers.csv")["symbol"][0] in page
    assert "What each label lost" in page

    client = tracker()
    latest = client.search_runs([client.get_experiment_by_name("cellweave").experiment_id])[0]
    assert latest.data.metrics["cleanup.kept"] == kept.sum()

    before = dict(everything)
    run("input=null,cleanup.quantil_max=1,cleanup.resolution=2", pipeline="cleanup")
    np.testing.assert_equal(dict(np.load(folder / "confidence.npz")), before)
    assert source.name in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_sources_are_cleaned_side_by_side_and_outdated_apart(run, output, snapshot):
    run(pipeline=None)
    first = snapshot(output / "cleanup")
    run(pipeline="supervised")
    options = "cleanup.source=supervised,cleanup.labels=true,cleanup.no_plots=true"
    run(f"input=null,{options}", pipeline="cleanup")
    assert snapshot(output / "cleanup") == first
    cleaned = np.load(output / "cleanup_supervised" / "confidence.npz")
    np.testing.assert_array_equal(cleaned["clusters"], cleaned["labels"])
    page = (output / "cleanup_supervised" / "report.html").read_text(encoding="utf-8")
    assert "plotly-graph-div" not in page.split("<body>")[-1]

    run("hvae.latent_dim=5")
    assert {p.name for p in output.glob("[cs]*/")} == {"supervised", "cleanup_supervised"}
    assert len(list(output.glob("outdated/cleanup-*/confidence.npz"))) == 1


@pytest.fixture
def foreign(output):
    """An embedding with no counts, and no record of its run."""
    rng, types = np.random.default_rng(0), np.arange(90) % 3
    arrays = {
        "embedding": rng.normal(size=(90, 3)) + 15 * np.eye(3)[types],
        "batches": np.full(90, "a"),
        "labels": types,
        "obs_names": np.arange(90).astype(str),
    }
    (output / "splice_vae").mkdir(parents=True)
    return arrays, output / "splice_vae" / "embedding.npz"


def test_an_embedding_alone_is_enough(run, output, foreign):
    np.savez(foreign[1], **foreign[0])
    run("input=null,cleanup.source=splice_vae", pipeline="cleanup")
    metrics = json.loads((output / "cleanup_splice_vae" / "metrics.json").read_text())
    assert (metrics["clusters"], metrics["label_disagreement"]["kept"]) == (3, 0)
    assert ad.read_h5ad(output / "cleanup_splice_vae" / "cells.h5ad").n_obs == 90


@pytest.mark.parametrize(
    "change, message",
    [
        ({"labels": None}, "lacks 'labels'"),
        ({"labels": np.arange(3)}, "one row of numbers"),
        ({"labels": np.full(90, "a", object)}, "plain NumPy arrays"),
    ],
)
def test_a_broken_embedding_is_named(run, foreign, change, message):
    np.savez(foreign[1], **{k: v for k, v in (foreign[0] | change).items() if v is not None})
    assert message in run("input=null,cleanup.source=splice_vae", pipeline="cleanup", fails=True)


@pytest.mark.slow
def test_misuse_is_one_message_and_changes_nothing(run, output, snapshot):
    assert "kedro run --pipeline hvae" in run(pipeline="cleanup", fails=True)
    run(pipeline=None)
    before = snapshot(output)
    for params, pipeline, message in [
        ("cleanup.source=supervised", "cleanup", "kedro run --pipeline supervised"),
        ("cleanup.source=supervised", None, "add --pipeline cleanup"),
        ("cleanup.labels=kind", "cleanup", "Set cleanup.labels to one of"),
        ("input=README.md", "cleanup", "was made from"),
        ("cleanup.quantil=20", "cleanup", "cleanup.quantil='20' is not valid"),
    ]:
        assert message in run(params, pipeline=pipeline, fails=True).splitlines()[-1]
    assert "on its own" in run("", "--pipelines", "hvae,cleanup", pipeline=None, fails=True)
    assert snapshot(output) == before
