import numpy as np
import pytest

from cellweave.methods.hvae.scores import clusters_within_batches, score_embedding

LABELS = np.repeat(["a", "b"], 300)
BATCHES = np.tile(["x", "y"], 300)
NOISE = np.random.default_rng(0).normal(size=(600, 3))
TYPE = 20 * np.outer(LABELS == "a", [1, 0, 0])
SHIFT = 20 * np.outer(BATCHES == "x", [0, 1, 0])


def score(points, batches=BATCHES, labels=LABELS):
    clusters = clusters_within_batches(NOISE + TYPE, batches, 0)
    return score_embedding(points, batches, labels, clusters, 0)


def test_scores_reach_their_known_extremes():
    apart, mixed = score(NOISE + TYPE + SHIFT), score(NOISE + TYPE)
    assert apart["batch_mixing"] == 0
    assert apart["batch_free_variance"] == pytest.approx(103 / 203, abs=0.01)
    assert mixed["batch_mixing"] > 0.97
    assert mixed["label_purity"] == mixed["label_nmi"] == 1
    assert score(NOISE)["label_purity"] == pytest.approx(0.5, abs=0.03)


def test_a_score_that_the_data_does_not_define_is_none():
    labels = np.array(["pair", "pair", *[""] * 598])
    scores = score(NOISE, np.full(600, "all"), labels)
    assert [name for name, value in scores.items() if value is not None] == ["structure_kept"]


def test_a_label_of_two_cells_in_two_batches_is_left_out_of_the_mixing():
    labels = np.array(["pair", "pair", *LABELS[2:]])
    scores = score(NOISE + TYPE, labels=labels)
    assert scores["batch_mixing"] > 0.97
    assert scores["label_silhouette"] > 0.5
