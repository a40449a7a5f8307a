"""``supervised`` and the two predict pipelines, through ``kedro run``."""

import json
import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellweave import HVAE, SimCLR


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_supervised_tests_first_and_then_learns_from_all(run, small, source, output):
    truth = small.obs["label"].astype(str)
    small.obs["label"] = small.obs["label"].where(np.arange(240) >= 30)
    small.write_h5ad(source)
    run("supervised.test_batches=batch 2,supervised.run_type=kmeans", pipeline="supervised")
    folder = output / "supervised"
    table, test = pd.read_csv(folder / "predictions.csv"), np.load(folder / "evaluation.npz")
    assert table.columns.tolist() == ["cell", "label", "best_label", "confidence", "alternative"]
    assert table["cell"].tolist() == small.obs_names.tolist()
    assert (table["best_label"] == truth.to_numpy()).mean() > 0.95
    assert test["obs_names"].tolist() == small.obs_names[31::2].tolist()
    np.testing.assert_array_equal(test["classes"][test["output"].argmax(1)], test["predictions"])

    summary = metrics(folder)
    assert summary["scores"]["accuracy"] == np.mean(test["labels"] == test["predictions"])
    assert summary["training"]["cells"] == 210
    assert summary["kmeans"]["3"]["weighted_f1"] > 0.9

    SimCLR.setup_anndata(small)
    in_python = SimCLR(small, max_steps=40)
    in_python.train(device="cpu")
    embedding = np.load(folder / "embedding.npz")["embedding"]
    np.testing.assert_array_equal(in_python.get_latent_representation(), embedding)


def test_run_type_predict_applies_the_stored_model(run, output, tmp_path):
    run(pipeline="supervised")
    names = ("model.safetensors", "predictions.csv")
    before = [(output / "supervised" / name).read_bytes() for name in names]
    for folder, params in [(output, ""), (tmp_path / "new", f"reference={output}")]:
        params = f"supervised.run_type=predict,seed=7,output={folder},{params}"
        run(params, pipeline="supervised")
        assert [(folder / "supervised" / name).read_bytes() for name in names] == before
        assert metrics(folder / "supervised")["cells"] == 240
        assert metrics(folder / "supervised")["earlier_test"]["test_cells"] < 240


@pytest.mark.slow
def test_new_cells_are_mapped_and_labelled(run, small, source, output, tmp_path, snapshot):
    small.obs = small.obs.rename(columns={"batch": "donor"})
    is_new = (small.obs["donor"] == "batch 2").to_numpy()
    small[~is_new].copy().write_h5ad(source)
    run("batch_key=donor", "--pipelines", "hvae,supervised", pipeline=None)
    before = snapshot(output)
    query = small[is_new][:, small.var_names[:4:-1]].copy()
    truth = query.obs.pop("label")
    query.write_h5ad(tmp_path / "new.h5ad")
    mapped = tmp_path / "mapped"
    for pipeline in ("hvae_predict", "supervised_predict"):
        run(f"input={tmp_path}/new.h5ad,reference={output},output={mapped}", pipeline=pipeline)
        summary = metrics(mapped / pipeline)
        assert summary["new_batches"] == ["batch 2"]
        assert summary["missing_genes"] == small.var_names[:5].tolist()
        assert ad.read_h5ad(mapped / pipeline / "cells.h5ad").shape == query.shape
    assert snapshot(output) == before

    table = pd.read_csv(mapped / "supervised_predict" / "predictions.csv")
    assert (table["best_label"] == truth.to_numpy()).mean() > 0.95
    reference = np.load(output / "hvae" / "embedding.npz")["embedding"]
    model = HVAE.load(output / "hvae" / "model.safetensors", device="cpu")
    np.testing.assert_array_equal(
        model.map_query(query, reference_embedding=reference).embedding,
        np.load(mapped / "hvae_predict" / "embedding.npz")["embedding"],
    )

    query[:1].copy().write_h5ad(tmp_path / "one.h5ad")
    for pipeline, reference in [
        ("hvae_predict", output / "hvae"),
        ("supervised_predict", output / "supervised" / "model.safetensors"),
    ]:
        params = f"input={tmp_path}/one.h5ad,reference={reference},output={tmp_path}/one"
        run(params, pipeline=pipeline)
        assert metrics(tmp_path / "one" / pipeline)["cells"] == 1


@pytest.mark.slow
@pytest.mark.slow
def test_misuse_is_one_message_and_changes_nothing(run, small, output, tmp_path, snapshot):
    run(pipeline="supervised")
    before = snapshot(output)
    small.var_names = small.var_names.str.title()
    small.write_h5ad(tmp_path / "mouse.h5ad")
    elsewhere = f"reference={output},output={tmp_path}/mapped"
    model = output / "supervised" / "model.safetensors"
    for params, pipeline, message in [
        ("label_key=none", "supervised", "Set label_key to one of the cells' columns ('batch'"),
        ("supervised.test_batches=batch 1,b3", "supervised", "names 'b3'"),
        ("supervised.test_batches=[batch 1, batch 2]", "supervised", "under two types to train on"),
        (elsewhere, "supervised", "does not use reference"),
        ("", "supervised_predict", "Set reference"),
        (f"reference={output},overwrite=true", "supervised_predict", "Change output"),
        (elsewhere, "hvae_predict", "holds no hvae model"),
        (f"{elsewhere},reference={model}", "hvae_predict", "class SimCLR, not HVAE"),
        (f"{elsewhere},input={tmp_path}/mouse.h5ad", "supervised_predict", "species"),
    ]:
        assert message in run(params, pipeline=pipeline, fails=True).splitlines()[-1]
    assert snapshot(output) == before


@pytest.mark.parametrize("pipeline", ["supervised", None])
def test_markup_and_formulas_in_labels_stay_text(run, small, source, output, pipeline):
    markup, formula = "</script><img src=x onerror=alert(1)>", "=1+1"
    small.obs["label"] = small.obs["label"].cat.rename_categories([markup, formula, "<b>3</b>"])
    small.write_h5ad(source)
    run("cleanup.labels=true", pipeline=pipeline)
    folder = output / (pipeline or "cleanup")
    body = (folder / "report.html").read_text(encoding="utf-8").split("<body>")[-1]
    assert "onerror" in body
    assert not re.search(r"(<|\\u003c)(img|b\b)", body)
    table = (folder / ("predictions.csv" if pipeline else "markers.csv")).read_text()
    assert table.count("'=1+1") == table.count("=1+1") > 0
