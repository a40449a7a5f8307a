import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from cellweave import HVAE
from cellweave.core.errors import InputError
from cellweave.graph.neighbours import nearest_neighbours
from cellweave.methods.cleanup import cleaning, verdict
from cellweave.methods.cleanup.cleaning import clean
from cellweave.methods.cleanup.params import CleanupParams, preset_values
from cellweave.methods.cleanup.simulation import MIXTURE, make_rare, plant_mixtures
from cellweave.methods.hvae.simulation import simulate_batches

DEFAULTS = CleanupParams()


def blobs(n, seed=0, mixtures=0.0):
    """Five Gaussian types in 15 dimensions; the first cells are blends, and have type -1."""
    rng = np.random.default_rng(seed)
    centres, types = rng.normal(0, 3, (5, 15)), rng.integers(5, size=n)
    means, k = centres[types], int(mixtures * n)
    other = centres[(types[:k] + rng.integers(1, 5, k)) % 5]
    means[:k] += rng.uniform(0.3, 0.7, (k, 1)) * (other - means[:k])
    types[:k] = -1
    return means + rng.normal(size=means.shape), types


def through_hvae(adata):
    HVAE.setup_anndata(adata, markers=[])
    model = HVAE(adata)
    model.train(device="cpu")
    batches = adata.obs["batch"].to_numpy(dtype=str)
    return clean(model.get_latent_representation(), DEFAULTS, 0, counts=adata.X, batches=batches)


@pytest.mark.parametrize("n", [300, 3000])
def test_blends_in_an_embedding_are_dropped_and_clean_cells_kept(n):
    points, types = blobs(n, mixtures=0.05)
    result = clean(points, DEFAULTS, 0)
    assert roc_auc_score(types < 0, -result.confidence) > 0.95
    assert result.kept[types < 0].mean() < 0.5
    assert result.kept[types >= 0].mean() > 0.98
    assert adjusted_rand_score(types[types >= 0], result.clusters[types >= 0]) > 0.95


@pytest.mark.slow
def test_mixed_counts_are_dropped():
    adata = plant_mixtures(simulate_batches(1500, 500, n_types=5, seed=1), 0.05, seed=1)
    result, planted = through_hvae(adata), adata.obs["label"] == MIXTURE
    assert roc_auc_score(planted, -result.confidence) > 0.85
    assert result.kept[planted].mean() < 0.5


@pytest.mark.slow
def test_a_rare_type_survives():
    adata = make_rare(simulate_batches(2400, n_types=6, seed=2), "type 1", 0.005)
    result = through_hvae(adata)
    assert result.kept.mean() > 0.98
    assert result.kept[adata.obs["label"] == "type 1"].mean() >= 0.95


def test_cells_beyond_the_fitted_sample_follow_their_neighbours(monkeypatch):
    monkeypatch.setattr(cleaning, "MOST_FITTED", 500)
    points, types = blobs(2000)
    result = clean(points, DEFAULTS, 0)
    assert adjusted_rand_score(types, result.clusters) == 1
    assert (types[nearest_neighbours(result.tsne, 10)] == types[:, None]).mean() > 0.99


def test_labels_replace_clusters_and_wrong_ones_are_dropped():
    points, types = blobs(600)
    labels = np.array(list("abcde"))[types]
    given = labels.copy()
    given[:10], given[10:40] = np.array(list("bcdea"))[types[:10]], ""
    given = np.where(np.arange(600) // 10 == 3, "Unknown", given)
    result = clean(points, DEFAULTS, 0, labels=given)
    np.testing.assert_array_equal(result.clusters[10:], labels[10:])
    assert not result.kept[:10].any()
    assert result.kept[10:].mean() > 0.98


def test_a_preset_votes_in_the_standardised_map():
    points, _ = blobs(400)
    result = clean(points, CleanupParams.parse(preset_values(1)), 0)
    np.testing.assert_allclose([*result.tsne.mean(0), *result.tsne.std(0)], [0, 0, 1, 1], atol=1e-9)
    near = np.linalg.norm(result.tsne - result.tsne[:, None], axis=2) <= 0.1
    alike = (near & (result.clusters == result.clusters[:, None])).sum(1) - 1
    np.testing.assert_allclose(result.confidence, alike / np.maximum(near.sum(1) - 1, 1))


def test_the_seed_decides_the_result():
    points = np.random.default_rng(0).normal(size=(300, 4))
    first, again, other = (clean(points, DEFAULTS, seed) for seed in (1, 1, 2))
    for ours, theirs in zip(first, again, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert not np.array_equal(first.tsne, other.tsne)


@pytest.mark.parametrize("points", [np.ones((40, 3)), np.repeat(np.eye(2) * 9, 30, axis=0)])
def test_identical_cells_are_kept(points):
    assert clean(points, DEFAULTS, 0).kept.all()


@pytest.mark.parametrize(
    "points, labels, message",
    [
        (np.ones((5, 3)), None, "10 cells or more"),
        (np.full((20, 3), np.nan), None, "20 cells is not finite"),
        (np.ones((20, 3)), np.full(20, ""), "no cell has a label"),
    ],
)
def test_what_cannot_be_cleaned_is_named(points, labels, message):
    with pytest.raises(InputError, match=message):
        clean(points, DEFAULTS, 0, labels=labels)


@pytest.mark.parametrize(
    "dropped, headline",
    [
        ([], "sit well"),
        ([0, 1], "are cleaned"),
        ([50, 51], "did not help"),
        (range(4), "most of a group"),
        (range(10, 40), "between clusters"),
    ],
)
def test_the_verdict_follows_what_was_dropped(dropped, headline):
    cells = {
        "clusters": np.where(np.arange(100) < 90, "0", "1"),
        "supported": np.ones(100, bool),
        "batches": np.full(100, "a"),
        "labels": np.repeat(["odd", "usual"], [5, 95]),
        "confidence": np.ones(100),
        "kept": ~np.isin(np.arange(100), dropped),
        "reason": np.where(np.isin(np.arange(100), dropped), "low confidence", ""),
    }
    assert headline in verdict.judge(cells, verdict.summarise(cells, by_labels=False)).headline
