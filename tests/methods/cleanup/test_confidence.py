import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cellweave.methods.cleanup import confidence
from cellweave.methods.cleanup.confidence import (
    adaptive_confidence,
    fixed_radius_confidence,
    thresholds,
)


def rng(seed=0):
    return np.random.default_rng(seed)


@given(st.integers(0, 1000), st.integers(2, 400), st.floats(0.01, 2))
def test_the_fixed_vote_is_a_direct_count_without_the_cell_itself(seed, n, radius):
    points = rng(seed).normal(size=(n, 2))
    clusters = np.unique(rng(seed).integers(4, size=n), return_inverse=True)[1]
    near = (cdist(points, points) <= radius) & ~np.eye(n, dtype=bool)
    expected = (near & (clusters[:, None] == clusters)).sum(1) / np.maximum(near.sum(1), 1)
    np.testing.assert_allclose(fixed_radius_confidence(points, clusters, radius, rng()), expected)


def test_a_sample_of_voters_stands_for_them_all(monkeypatch):
    points = rng().normal(size=(4000, 2))
    clusters = np.where(rng().random(4000) < 0.02, 2, points[:, 0] > 0)
    exact = fixed_radius_confidence(points, clusters, 1, rng())
    monkeypatch.setattr(confidence, "_MOST_VOTERS", 800)
    assert np.abs(fixed_radius_confidence(points, clusters, 1, rng()) - exact).mean() < 0.03


def test_an_isolated_cell_has_no_confidence():
    points = np.vstack([rng().normal(size=(200, 5)), np.full(5, 30)])
    result = adaptive_confidence(points, np.zeros(201, int), np.ones(201), rng())
    assert result.tolist() == [1] * 200 + [0]


@given(st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_the_adaptive_vote_ignores_units_and_origin(scale, shift):
    clusters = np.arange(150) % 3
    points = rng().normal(size=(150, 4)) + 2 * np.eye(4)[clusters]
    before, after = (
        adaptive_confidence(p, clusters, np.ones(150), rng())
        for p in (points, scale * points + shift)
    )
    np.testing.assert_allclose(after, before, atol=0.05)


def test_memory_does_not_follow_the_pairs_within_the_radius():
    points = rng().normal(size=(30_000, 2))
    tracemalloc.start()
    result = fixed_radius_confidence(points, np.arange(30_000) % 2, 100, rng())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(result, 0.5, atol=1e-3)
    assert peak < 150e6  # listing the pairs would take 7 GB


@pytest.mark.parametrize(
    "limits, expected",
    [
        ((0.2, 0.25, 0.3), [0.2, 0.25, 0.3]),
        ((0.0, 0.25, 1.0), [0.1, 0.25, 0.7]),
        ((0.5, 0.25, 0.3), [0.5, 0.5, 0.5]),
    ],
)
def test_a_threshold_is_the_clusters_quantile_between_floor_and_ceiling(limits, expected):
    values = np.array([0.0, 0.4, 0.2, 0.4, 0.6, 1.0])
    named = dict(zip(("cluster_min", "quantil", "quantil_max"), limits, strict=True))
    np.testing.assert_allclose(thresholds(values, np.arange(6) // 2, **named)[::2], expected)


def test_a_dense_cluster_does_not_outvote_the_loose_one_beside_it():
    rng = np.random.default_rng(0)
    loose = rng.uniform([0, -0.5], [20, 0.5], (200, 2))
    dense = rng.uniform([-1.5, -0.5], [-0.5, 0.5], (2000, 2))
    clusters = np.repeat([0, 1], [200, 2000])
    confidence = adaptive_confidence(np.vstack([loose, dense]), clusters, np.zeros(2200), rng)
    assert confidence[:200][loose[:, 0] > 0.8].min() > 0.5
