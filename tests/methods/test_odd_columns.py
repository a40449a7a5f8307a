"""Columns of any name and type are found, used and written."""

import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellweave import EDDISPLICE
from cellweave.core.errors import InputError
from cellweave.data.columns import column_keys, read_batches, read_labels
from cellweave.data.record import RECORD, assemble, batches_of, labels_of
from cellweave.methods.splicing import evaluation
from cellweave.shell.datasets.results import TableDataset
from tests.oddities import (
    COLUMN_NAMES,
    COLUMN_TYPES,
    MODELS,
    add_column,
    add_odd_arrays,
    column,
    plain_cells,
    run_and_predict,
    run_nodes,
    trained,
    written,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")

MARKUP, FORMULA = "</script><img src=x onerror=alert(1)>", "=1+1"


@pytest.mark.parametrize(
    "columns, key, found",
    [
        (["Batch"], None, "Batch"),
        (["Batch", "batch"], None, "batch"),
        (["x", " Donor  ID"], "donor id ", " Donor  ID"),
        ([0, 1], "1", "1"),
        (["a|b", "a/b"], "a/b", "a|b-1"),
        (["Batch"], "none", None),
    ],
)
def test_a_column_is_found_however_it_is_spelt(columns, key, found):
    obs = pd.DataFrame([range(len(columns))] * 2, ["a", "b"], columns)
    assert column_keys(obs, key, None).get("batch_key") == found
    stored = assemble(None, obs, pd.DataFrame(index=["gene"]), {}, {}).obs
    assert read_batches(stored, found)[0] == ("all" if found is None else str(len(columns) - 1))


@pytest.mark.parametrize("columns", [["Batch", "BATCH"], ["batch", "batch"]])
def test_columns_that_match_equally_well_must_agree(columns):
    assert column_keys(pd.DataFrame([[1, 1]], columns=columns), None, None)["batch_key"] in columns
    with pytest.raises(InputError, match="could mean any of the columns"):
        column_keys(pd.DataFrame([[1, 2]], columns=columns), None, None)


def test_every_type_of_column_names_the_same_groups_once_written():
    adata, codes = plain_cells(), np.arange(60) % 2
    for kind in COLUMN_TYPES:
        adata.obs[kind] = column(kind, codes)
        adata.obs[f"{kind} with gaps"] = column(kind, codes, np.arange(60) < 2)
    cells = assemble(adata.X, adata.obs, adata.var, {}, {})
    obs = written({"hvae.cells": cells})["hvae.cells"].obs
    for kind in COLUMN_TYPES:
        batches, labels = read_batches(obs, kind), read_labels(obs, f"{kind} with gaps")
        assert batches.tolist() == read_batches(adata.obs, kind).tolist(), kind
        assert pd.factorize(batches)[0].tolist() == codes.tolist(), kind
        assert labels[:2].tolist() == ["", ""], kind
        assert pd.factorize(labels[2:])[0].tolist() == codes[2:].tolist(), kind
    assert obs["integer"].dtype == int and obs["nullable integer"].dtype == "Int64"


@pytest.mark.parametrize("name", ["hvae", "supervised", "splice_vae"])
def test_a_class_records_the_columns_real_name(name):
    adata = plain_cells()
    adata.obs.columns = ["Batch ", "LABEL"]
    model = trained(name, adata)
    assert model.batches.tolist() == ["b0", "b1"]
    assert model.to_checkpoint().metadata["batch_key"] == "Batch "


def test_only_types_that_have_cells_can_be_predicted():
    adata = plain_cells()
    adata.obs["label"] = pd.Categorical(adata.obs["label"], ["absent", "t2", "t1", "t0", "gone"])
    model = trained("supervised", adata)
    assert model.to_checkpoint().metadata["classes"] == ["t0", "t1", "t2"]
    assert model.predict(soft=True).columns.tolist() == ["t0", "t1", "t2"]


@pytest.mark.parametrize("name", MODELS)
def test_a_batch_for_each_cell_is_refused_before_training(name, monkeypatch):
    earlier, adata = run_nodes(name, plain_cells(), reports=False), plain_cells()
    adata.obs["batch"] = adata.obs_names
    monkeypatch.delattr(MODELS[name], "train")
    for pipeline, reference in [(name, None), (f"{name}_predict", earlier)]:
        with pytest.raises(InputError, match="'batch' has 60 different values for 60 cells"):
            run_nodes(pipeline, adata, reference, batch_key="batch")
    if name != "velocity":
        with pytest.raises(InputError, match="'batch' has 60 different values for 60 cells"):
            trained(name, adata)


def test_a_category_for_each_cell_is_refused_as_a_covariate():
    adata = plain_cells()
    adata.obs["well"] = adata.obs_names
    with pytest.raises(InputError, match=r"'well' has 60 different.*categorical_covariate_keys"):
        EDDISPLICE.setup_anndata(adata, categorical_covariate_keys=["well"])


def hostile_cells():
    adata, rows = plain_cells(90), np.arange(90)
    labels = np.array([MARKUP, FORMULA, "<b>3</b>"])[rows % 3]
    batches = np.array([f"{MARKUP}1", FORMULA])[rows % 2]
    obs = pd.DataFrame({"Cell/Type": labels, "qc_counts": batches, "qc_reads": batches})
    obs.index = pd.Index([f"{FORMULA}{MARKUP}{n // 2}" for n in rows], name="qc_counts")
    var = adata.var.map(lambda event: f"{FORMULA}{MARKUP}{event}")
    var.index = [f"{FORMULA}{MARKUP}{gene}" for gene in var.index]
    adata = ad.AnnData(adata.X, obs, var, layers=dict(adata.layers))
    for table in (adata.obs, adata.var):
        for number, name in enumerate(n for n in COLUMN_NAMES if n != "qc_counts"):
            kind, rows = list(COLUMN_TYPES)[number % len(COLUMN_TYPES)], np.arange(len(table))
            add_column(table, name, column(kind, rows % 3, rows == 0))
    add_odd_arrays(adata)
    return adata, batches, labels


@pytest.mark.parametrize("name", MODELS)
def test_markup_formulas_and_odd_columns_reach_every_result_as_text(name, tmp_path):
    adata, batches, labels = hostile_cells()
    options = {
        "batch_key": "qc_reads" if name == "splice_vae" else "qc_counts",
        "label_key": "cell/type",
        "cleanup": {"labels": True},
    }
    adata.uns["transitions"] = np.array([[MARKUP, FORMULA]])
    results = run_and_predict(name, adata, **options)

    files = written(results)
    assert files.keys() >= {f"{name}.cells", f"{name}_predict.cells"}
    for cells in files.values():
        assert cells.obs_names.tolist() == adata.obs_names.tolist()
        assert cells.var_names.isin(adata.var_names).all()
        assert batches_of(cells).tolist() == batches.tolist()
        assert labels_of(cells).tolist() == labels.tolist()
        assert cells.uns[RECORD]["label_key"] == "Cell|Type"
    for key, result in results.items():
        if key.endswith(".report"):
            body = result.split("<body>")[-1]
            assert "onerror" in body, key
            assert not re.search(r"(<|\\u003c)(img|b\b)", body), key
        elif key.endswith((".embedding", ".confidence")):
            assert result["labels"].tolist() == labels.tolist()
            assert result["obs_names"].tolist() == adata.obs_names.tolist()
        elif isinstance(result, pd.DataFrame):
            TableDataset._write(None, result, tmp_path / "table.csv")
            text = (tmp_path / "table.csv").read_text()
            assert text.count(f"'{FORMULA}") == text.count(FORMULA), key


def test_many_batches_are_not_refused_in_the_sample_that_tests_the_model(monkeypatch):
    monkeypatch.setattr(evaluation, "_SAMPLED_READS", 1)
    adata = plain_cells(1200, 4)
    adata.obs["batch"] = np.arange(1200) // 3
    assert run_nodes("splice_vae", adata, reports=False)["splice_vae.hidden_events"]["cells"] > 100
