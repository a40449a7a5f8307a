import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, roc_auc_score

from cellweave import HVAE, SimCLR
from cellweave.core.errors import InputError
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.preprocess.cells import collect_cells
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.methods.supervised.evaluation import evaluate
from cellweave.methods.supervised.params import SupervisedParams


def trained(adata, **options):
    SimCLR.setup_anndata(adata)
    model = SimCLR(adata, **options)
    model.train(device="cpu")
    return model


@pytest.fixture(scope="module")
def world():
    return simulate_batches(1600, 800, n_types=6, n_batches=4, seed=3)


@pytest.fixture(scope="module")
def model(world):
    """Trained without batch 4 and without type 6."""
    return trained(
        world[(world.obs["batch"] != "batch 4") & (world.obs["label"] != "type 6")].copy()
    )


@pytest.fixture
def query(world):
    return world[world.obs["batch"] == "batch 4"].copy()


def test_a_new_batch_is_labelled_and_a_new_type_is_unknown(model, query):
    table, truth = model.predict(query), query.obs["label"].astype(str)
    new = truth == "type 6"
    assert model.classes.tolist() == [f"type {n}" for n in range(1, 6)]
    assert (table["label"] == truth)[~new].mean() > 0.95
    assert (table["label"] == "unknown")[new].mean() > 0.9
    assert table["best_label"].isin(model.classes).all()
    assert roc_auc_score(new, -table["confidence"]) > 0.98
    soft = model.predict(query, soft=True)
    np.testing.assert_allclose(soft.sum(axis=1), 1, atol=1e-5)
    assert (soft.idxmax(axis=1) == table["best_label"]).all()


@pytest.mark.parametrize("name, expected", [("type 2", "type 2"), ("type 6", "unknown")])
@pytest.mark.parametrize("n_cells", [5, 1000])
def test_a_batch_of_one_type_keeps_that_type(model, query, name, expected, n_cells):
    table = model.predict(query[query.obs["label"] == name][:n_cells].copy())
    assert (table["label"] == expected).mean() >= 0.8


def test_another_tissue_is_unknown(model):
    assert (model.predict(simulate_batches(300, 800, seed=9))["label"] == "unknown").mean() > 0.8


def test_genes_in_any_order_and_number(model, query):
    expected = model.predict(query)
    extra = ad.AnnData(query.X[:, :50], query.obs, pd.DataFrame(index=[f"x{n}" for n in range(50)]))
    wider = ad.concat([extra, query[:, ::-1]], axis=1, merge="first")
    pd.testing.assert_frame_equal(model.predict(wider), expected)

    lacking = model.annotate(query[:, ~query.var_names.isin(model.genes[::4])].copy())
    assert lacking.missing_genes == model.genes[::4].tolist()
    assert (lacking.table["label"] == expected["label"]).mean() > 0.9


def test_only_a_batch_unlike_its_namesake_is_adjusted(model, query):
    embedding = model.get_latent_representation()
    some = model.annotate(model.adata[:60].copy())
    assert some.new_batches == []
    np.testing.assert_allclose(some.embedding, embedding[:60], atol=1e-5)
    query.obs["batch"] = "batch 1"
    assert model.annotate(query).new_batches == ["batch 1"]
    np.testing.assert_array_equal(model.get_latent_representation(), embedding)


def test_a_saved_model_predicts_the_same(model, query, tmp_path):
    model.save(tmp_path / "model.safetensors")
    loaded = SimCLR.load(tmp_path / "model.safetensors", device="cpu")
    pd.testing.assert_frame_equal(loaded.predict(query), model.predict(query))
    with pytest.raises(InputError, match="class SimCLR, not HVAE"):
        HVAE.load(tmp_path / "model.safetensors")


def test_unlabelled_cells_are_predicted_and_teach_nothing(small):
    truth = small.obs["label"].astype(str).to_numpy()
    labels = pd.Categorical(truth, [*np.unique(truth), "Unknown", "unused"])
    labels[:40], labels[40:60] = None, "Unknown"
    small.obs["label"] = labels
    model, without = trained(small, max_steps=60), trained(small[60:].copy(), max_steps=60)
    assert model.classes.tolist() == ["type 1", "type 2", "type 3"]
    assert (model.predict()["best_label"] == truth).mean() > 0.95
    pd.testing.assert_frame_equal(model.predict(small), without.predict(small))


def test_a_small_sample_of_cells_still_holds_every_type(small):
    rare = small.obs["label"] == "type 1"
    adata = small[~rare | (rare.cumsum() <= 5)].copy()
    table = trained(adata, sample_fraction=0.1).predict(small)
    assert (table["best_label"][rare] == "type 1").mean() > 0.8


def test_the_published_settings_learn(small):
    model = trained(small, preset="published", epochs=15, classifier_epochs=5)
    assert model.get_latent_representation().shape == (240, 1024)
    assert len(model.genes) == small.n_vars
    assert (model.predict()["best_label"] == small.obs["label"]).mean() > 0.9


@pytest.mark.parametrize(
    "option",
    [
        {"seed": 1},
        {"genes_per_type": None},
        {"normalise": False},
        {"hidden_dim": 20},
        {"dropout": 0.5},
        {"input_dropout": 0},
        {"input_noise": 0},
        {"temperature": 1},
        {"classification_weight": 0},
        {"sample_fraction": 0.5},
        {"class_balance": 1},
        {"epochs": 2},
        {"classifier_epochs": 1},
        {"batch_size": 16},
        {"learning_rate": 0.01},
        {"lr_schedule": "constant"},
        {"weight_decay": 0},
    ],
    ids=str,
)
def test_each_option_changes_the_model(world, option):
    adata = world[:120].copy()
    usual, same, changed = (
        trained(adata, max_steps=8, **o).annotate().logits for o in ({}, {}, option)
    )
    np.testing.assert_array_equal(usual, same)
    assert not np.array_equal(usual, changed)


def test_held_out_labels_and_counts_reach_nothing_that_is_learned(world):
    def test_of(adata):
        cells = collect_cells(adata, None, None, None, PreprocessParams())
        return evaluate(cells, SupervisedParams(test_batches=["batch 4"], max_steps=30), 0, "cpu")

    changed, held = world.copy(), (world.obs["batch"] == "batch 4").to_numpy()
    changed.obs.loc[held, "label"] = changed.obs["label"][held].to_numpy()[::-1]
    first, second = test_of(world), test_of(changed)
    assert not np.array_equal(first["labels"], second["labels"])
    for key in ("output", "confidence", "baseline_confidence"):
        np.testing.assert_array_equal(first[key], second[key])
    alone = trained(world[~held].copy(), max_steps=30, seed=0)
    np.testing.assert_array_equal(alone.annotate(world[held].copy()).logits, first["output"])


@pytest.mark.parametrize("labels", [["a", "b"], ["a"] * 9 + ["b"]])
def test_a_type_of_one_cell_trains(small, labels):
    adata = small[: len(labels)].copy()
    adata.obs["label"] = labels
    SimCLR.setup_anndata(adata, check_counts=False)
    model = SimCLR(adata)
    model.train(device="cpu")
    assert model.predict()["best_label"].tolist() == labels


def test_a_cell_without_the_models_genes_is_unknown(model, query):
    query.X = sparse.csr_matrix(query.X.multiply(np.arange(query.n_obs)[:, None] > 0))
    assert model.predict(query)["label"].iloc[0] == "unknown"


def test_misuse_is_named(small):
    with pytest.raises(InputError, match=r"SimCLR\.setup_anndata"):
        SimCLR(small)
    with pytest.raises(InputError, match="no column 'kind'"):
        SimCLR.setup_anndata(small, "kind")
    SimCLR.setup_anndata(small)
    with pytest.raises(InputError, match="not trained yet"):
        SimCLR(small).predict()
    small.obs["label"] = "one"
    with pytest.raises(InputError, match="two types or more"):
        SimCLR.setup_anndata(small)


def test_labels_carry_over_to_stimulated_cells(real_data):
    adata = real_data("kang_ifnb")
    stimulated = adata[adata.obs["batch"] == "STIM"].copy()
    table = trained(adata[adata.obs["batch"] == "CTRL"].copy()).predict(stimulated)
    assert f1_score(stimulated.obs["label"], table["best_label"], average="macro") > 0.78
    assert (table["label"] == "unknown").mean() < 0.05


def test_missing_genes_do_not_make_known_cells_unknown():
    adata = simulate_batches(800, 1000, n_types=4, n_batches=4)
    is_query = adata.obs["batch"] == "batch 4"
    reference = adata[~is_query & (adata.obs["label"] != "type 1")].copy()
    SimCLR.setup_anndata(reference)
    model = SimCLR(reference)
    model.train(device="cpu")
    query = adata[is_query][:, np.random.default_rng(0).random(1000) > 0.4].copy()
    unknown = (model.predict(query)["label"] == "unknown").groupby(query.obs["label"] == "type 1")
    assert unknown.mean()[False] < 0.15 and unknown.mean()[True] > 0.9


def test_numbered_labels_with_gaps_stay_whole(small):
    small.obs["label"] = np.where(np.arange(240) % 9, small.obs["label"].factorize()[0], np.nan)
    SimCLR.setup_anndata(small)
    model = SimCLR(small, max_steps=5)
    model.train(device="cpu")
    assert model.classes.tolist() == ["0", "1", "2"]
