import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from cellweave.methods.supervised.calibration import Calibration, calibrate, calibration_error
from cellweave.methods.supervised.fitting import supervised_nt_xent
from cellweave.methods.supervised.kmeans import score_kmeans
from cellweave.methods.supervised.split import hold_out

GROUPS = st.lists(st.integers(0, 4), min_size=2, max_size=60).map(np.array)


@given(GROUPS, st.floats(0.05, 2))
def test_the_loss_matches_a_cell_by_cell_sum(classes, temperature):
    points = np.random.default_rng(0).normal(size=(len(classes), 5))
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    total = 0
    for i, similarities in enumerate(unit @ unit.T / temperature):
        others = np.arange(len(classes)) != i
        if (positives := others & (classes == classes[i])).any():
            total += logsumexp(similarities[others]) - similarities[positives].mean()
    ours = supervised_nt_xent(torch.tensor(points).float(), torch.tensor(classes), temperature)
    assert ours.item() == pytest.approx(total / len(classes), abs=1e-3)


@pytest.mark.parametrize("exaggeration", [0.4, 1, 5])
def test_calibration_undoes_exaggerated_logits(exaggeration):
    rng = np.random.default_rng(0)
    logits, novelty = rng.normal(0, 2, (6000, 4)), rng.normal(0, 0.1, 6000)
    classes = rng.multinomial(1, softmax(logits, 1)).argmax(1)
    fitted = calibrate(exaggeration * logits[:3000], novelty[:3000], classes[:3000], Calibration())
    assert fitted.temperature == pytest.approx(exaggeration, rel=0.2)
    confidence = fitted.confidence(exaggeration * logits, novelty)[3000:]
    assert calibration_error(confidence, (logits.argmax(1) == classes)[3000:]) < 0.03


def test_calibration_error_by_hand():
    confidence, correct = np.array([1, 0.92, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(confidence, correct) == pytest.approx((0.46 + 0.45) / 2)


@given(GROUPS, st.integers(1, 6), st.integers(0, 99))
def test_every_type_keeps_cells_to_train_on(labels, n_batches, seed):
    batches = np.random.default_rng(seed).integers(n_batches, size=len(labels))
    assert set(labels[~hold_out(labels, batches, 0.2, seed)]) == set(labels)


def test_whole_batches_are_held_out_where_there_are_enough():
    labels = np.arange(600) // 200
    for n_batches, expected in [(2, 2), (3, 1), (10, 2)]:
        batches = np.arange(600) % n_batches
        held = hold_out(labels, batches, 0.2, 0)
        assert len(set(batches[held])) == expected
        assert set(batches[held]).isdisjoint(batches[~held]) == (n_batches > 2)
        assert np.ptp(np.bincount(labels[held])) <= 1


def test_kmeans_is_scored_on_other_cells():
    rng = np.random.default_rng(0)
    labels = np.array(list("abc") * 55)
    points = rng.normal(size=(165, 3)) + 20 * np.tile(np.eye(3), (55, 1))
    table = score_kmeans(points, labels, points[:30], labels[:30], 0)
    assert table["clusters"].tolist() == [3, 6, 150]
    assert table["labels_used"].tolist() == [150, 165, 165]
    assert (table[["accuracy", "weighted_f1"]] == 1).all(axis=None)
    assert table["cluster_silhouette"][0] > 0.85 > table["cluster_silhouette"][1]
    assert (score_kmeans(points, labels, points[:30], labels[1:31], 0)["accuracy"] == 0).all()
