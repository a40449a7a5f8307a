"""Only what shared states show is corrected, and the verdict notices when more is."""

import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from benchmarks import designs, measure, truth
from cellweave import HVAE
from cellweave.methods.hvae.comparison import compare_with_pca
from cellweave.methods.hvae.sharing import Sharing
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.training.minibatches import sample_of_each


def planted(mixes, effect=0.4, seed=0):
    """Poisson counts of four types. Returns them with batches, types and the second's effect."""
    rng = np.random.default_rng(seed)
    types = np.concatenate([np.repeat(range(4), mix) for mix in mixes])
    batches = np.repeat(range(len(mixes)), np.sum(mixes, axis=1))
    profiles = rng.normal(0, 1, 400) + rng.normal(0, 2, (4, 400)) * (rng.random((4, 400)) < 0.1)
    effects = rng.normal(0, effect, (len(mixes), 400))
    counts = rng.poisson(np.exp(profiles[types] + effects[batches]))
    return sparse.csr_matrix(counts, dtype=np.float32), batches, types, effects[1] - effects[0]


def find(counts, batches):
    return Sharing(counts.__getitem__, batches, 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_effect_is_recovered_from_shared_states_and_not_from_lone_ones(seed):
    counts, batches, types, effect = planted([[150, 50, 200, 0], [50, 150, 0, 200]], seed=seed)
    sharing = find(counts, batches)
    assert sharing.is_shared[types < 2].mean() > 0.9
    assert not sharing.is_shared[types >= 2].any()
    assert np.std(sharing.effects[1] - sharing.effects[0] - effect) < 0.35 * effect.std()
    mmd_weights = sharing.mmd_weights()
    assert not mmd_weights.weights[mmd_weights.leaders[types >= 2]].any()


@pytest.mark.parametrize("seed", range(3))
def test_uneven_batches_without_an_effect_get_none(seed):
    counts, batches, *_ = planted([[380, 20, 50, 0], [20, 380, 50, 50]], effect=0, seed=seed)
    assert np.abs(find(counts, batches).effects).mean() < 0.01


@pytest.mark.parametrize(
    "mixes", [[[200, 200, 0, 0], [0, 0, 200, 200]], [[300, 200, 0, 0], [0, 0, 20, 0]]]
)
def test_batches_of_different_types_share_nothing(mixes):
    sharing = find(*planted(mixes, effect=0.1)[:2])
    assert not sharing.is_shared.any() and not sharing.effects.any()


@given(st.lists(st.integers(1, 120), min_size=1, max_size=5), st.integers(1, 400))
def test_each_group_gets_its_share_of_a_sample(sizes, size):
    groups = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    rows = sample_of_each(groups, size, np.random.default_rng(0))
    assert (np.diff(rows) > 0).all()
    assert np.bincount(groups[rows]).tolist() == [
        min(n, max(50, size // len(sizes))) for n in sizes
    ]


@pytest.mark.parametrize("name", ["cd4_or_cd8", "tiny_batch"])
def test_real_types_in_different_batches_stay_apart(real_data, name):
    cells = designs.named(name, 5)
    cells = cells[(np.arange(cells.n_obs) % 3 == 0) | (cells.obs["label"] == "NK cells")].copy()
    embedding = measure.fit(cells, 0, {"max_steps": 200})[0]
    pca = compare_with_pca(measure.prepare(cells), embedding, 0).pca
    assert (truth.purities(embedding, cells) - truth.purities(pca, cells)).min() > -0.05


def test_a_saved_model_corrects_new_cells_of_a_lone_type(tmp_path):
    adata = simulate_batches(600, 300, n_types=3, n_batches=2, lone_type=True)
    HVAE.setup_anndata(adata, markers=[])
    model = HVAE(adata, max_steps=150)
    model.train(device="cpu")
    model.save(tmp_path)
    loaded, lone = HVAE.load(tmp_path, device="cpu"), (adata.obs["label"] == "type 3").to_numpy()
    expected = model.get_latent_representation()[lone]
    np.testing.assert_allclose(loaded.map_query(adata[lone].copy()).embedding, expected, atol=1e-5)
    assert loaded.module.batch_effects.std() > 0.2


@pytest.mark.parametrize(
    "mixes, places, shift, grade, headline",
    [
        ([[100] * 4] * 2, [0, 1, 2, 3], 0, "good", "The batches are mixed"),
        ([[100] * 4] * 2, [0, 1, 2, 3], 20, "bad", "still apart"),
        ([[100] * 4] * 2, [0, 0, 0, 0], 0, "bad", "scattered"),
        ([[100, 100, 100, 0], [100, 100, 0, 100]], [0, 1, 2, 3], 0, "good", "are mixed"),
        ([[100, 100, 100, 0], [100, 100, 0, 100]], [0, 1, 2, 2], 0, "bad", "merged across"),
        ([[100, 100, 0, 0], [0, 0, 100, 100]], [0, 1, 2, 3], 0, "care", "share no cell state"),
        ([[20] * 4] * 12, [0, 1, 2, 3], 0, "good", "The batches are mixed"),
    ],
    ids=["sound", "unmixed", "collapsed", "lone", "lone merged", "disjoint", "many samples"],
)
def test_verdicts_need_no_labels(mixes, places, shift, grade, headline):
    counts, batches, types, _ = planted(mixes, effect=0.3)
    cells = ad.AnnData(counts)
    cells.obs["batch"] = batches.astype(str)
    embedding = 20 * np.eye(5)[places][types] + np.random.default_rng(0).normal(
        size=(len(types), 5)
    )
    embedding[:, 4] += shift * batches
    verdict = compare_with_pca(measure.prepare(cells), embedding, 0).verdict
    assert verdict.grade == grade and headline in verdict.headline
    assert (verdict.group is None) == (grade == "good" or "share no" in headline)
