import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

from cellweave import SimCLR
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.supervised.calibration import Calibration
from cellweave.methods.supervised.evaluation import f1_gain_interval


@pytest.fixture(scope="module")
def study():
    cells = simulate_batches(1200, 300, n_types=5, n_batches=2, seed=4)
    is_query = (cells.obs["batch"] == cells.obs["batch"].iloc[0]).to_numpy()
    new = cells.obs["label"].value_counts().index[2]
    reference = cells[~is_query & (cells.obs["label"] != new)].copy()
    SimCLR.setup_anndata(reference)
    model = SimCLR(reference, seed=0)
    model.train(device="cpu")
    return model, cells[is_query].copy(), new


def test_a_withheld_type_is_unknown_and_the_others_are_not(study):
    model, query, new = study
    is_unknown, is_new = model.predict(query)["label"] == "unknown", query.obs["label"] == new
    assert is_unknown[is_new].mean() > 0.8 and is_unknown[~is_new].mean() < 0.05


def test_a_query_of_one_type_or_one_cell_keeps_its_labels(study):
    model, query, _ = study
    for name in model.classes:
        own = query[query.obs["label"] == name]
        assert (model.predict(own.copy())["label"] == name).mean() > 0.9
        assert model.predict(own[:1].copy())["best_label"].item() == name


def test_types_that_cannot_be_told_apart_are_offered_as_a_pair():
    rng = np.random.default_rng(0)
    cells = simulate_batches(900, 120, n_types=2, n_batches=1, seed=4)
    is_twin = (cells.obs["label"] == cells.obs["label"].iloc[0]).to_numpy()
    cells.obs["label"] = np.where(is_twin, rng.choice(["left", "right"], 900), "other")
    cells.X = sparse.csr_matrix(cells.X)
    SimCLR.setup_anndata(reference := cells[:600].copy())
    model = SimCLR(reference, seed=0)
    model.train(device="cpu")
    table = model.predict(cells[600:].copy())
    pairs = (table["best_label"] + table["alternative"]).isin(["leftright", "rightleft"])
    assert (
        pairs[is_twin[600:]].mean() > 0.6
        and (table["alternative"][~is_twin[600:]] == "").mean() > 0.9
    )


def test_a_runner_up_needs_a_fair_chance():
    logits = np.log([[0.6, 0.1, 0.3], [0.05, 0.9, 0.05]])
    assert Calibration().runners_up(logits).tolist() == [2, -1]


def test_the_interval_is_that_of_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    labels = rng.choice(list("abc"), 200)
    ours, theirs = (np.where(rng.random(200) < p, labels, "a") for p in (0.9, 0.7))
    gains = [
        np.subtract(*(f1_score(labels[rows], p[rows], average="macro") for p in (ours, theirs)))
        for rows in rng.integers(200, size=(300, 200))
    ]
    expected = np.quantile(gains, [0.025, 0.975])
    assert f1_gain_interval(labels, ours, theirs) == pytest.approx(expected, abs=0.02)
