"""The model recovers what a simulation planted, and each part pulls the way that it should."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from cellweave import HVAE
from cellweave.graph.neighbours import nearest_neighbours
from cellweave.methods.hvae.scores import batch_mixing
from cellweave.methods.hvae.simulation import simulate_batches, simulate_wells


def fit(adata, markers=(), **options):
    HVAE.setup_anndata(adata, markers=markers)
    model = HVAE(adata, **options)
    model.train(device="cpu")
    return model


def column(adata, name):
    return adata.obs[name].to_numpy(str)


def mixing(model):
    batches, labels = column(model.adata, "batch"), column(model.adata, "label")
    return batch_mixing(model.get_latent_representation(), batches, labels)


@pytest.fixture(scope="module")
def model():
    return fit(simulate_batches(1200, 600, lone_type=True, seed=7))


def test_types_and_states_are_recovered_across_batches(model):
    z, adata = model.get_latent_representation(), model.adata
    clusters = KMeans(6, n_init=10, random_state=0).fit_predict(z)
    assert adjusted_rand_score(adata.obs["label"], clusters) > 0.95
    assert mixing(model) > 0.85
    assert cross_val_score(KNeighborsRegressor(15), z, adata.obsm["state"]).mean() > 0.6


def test_a_type_in_one_batch_stays_apart(model):
    lone = column(model.adata, "label") == "type 6"
    assert lone[nearest_neighbours(model.get_latent_representation(), 15)[lone]].mean() > 0.95


@pytest.mark.slow
def test_batches_with_mostly_different_types_are_not_forced_together():
    adata = simulate_batches(2400, 600, seed=7)
    batch, label = (adata.obs[key].cat.codes for key in ("batch", "label"))
    adata = adata[(label - 2 * batch) % 6 < 3].copy()  # each batch has three types of the six
    model = fit(adata)
    labels = column(adata, "label")
    neighbours = nearest_neighbours(model.get_latent_representation(), 15)
    assert (labels[neighbours] == labels[:, None]).mean() > 0.95
    assert mixing(model) > 0.7


def test_corrected_expression_loses_the_batch_and_keeps_the_type(model):
    adata = model.adata

    def gap(expression, key, first, second):
        shared = adata.obs["label"].isin(["type 1"] if key == "batch" else [first, second])
        means = [expression[shared & (adata.obs[key] == name)].mean() for name in (first, second)]
        return np.log((means[0] + 1) / (means[1] + 1))

    raw = adata.to_df().div(adata.to_df().sum(axis=1), axis=0) * 1e4
    corrected = model.get_normalized_expression()
    np.testing.assert_allclose(corrected.sum(axis=1), 1e4, rtol=1e-4)
    batches, types = ("batch", "batch 1", "batch 2"), ("label", "type 1", "type 2")
    assert gap(corrected, *batches).std() < 0.25 * gap(raw, *batches).std()
    assert np.corrcoef(gap(corrected, *types), gap(raw, *types))[0, 1] > 0.9

    in_second = model.get_normalized_expression(
        transform_batch="batch 2", gene_list=raw.columns[:99]
    )
    own = adata.obs["batch"] == "batch 2"
    # A batch has one effect on a gene, which misses a marker that it moves in one type alone.
    assert np.isclose(in_second[own].mean(), raw[own].mean()[:99], rtol=0.25, atol=1).sum() >= 98


@pytest.mark.slow
def test_deep_wells_fill_two_dimensions_and_not_the_rest():
    wells = simulate_wells(n_genes=1000, seed=7)
    model = fit(wells)
    z = model.get_latent_representation()
    variances = np.linalg.eigvalsh(np.cov(z.T))
    assert variances[-2:].sum() > 0.7 * variances.sum()
    assert cross_val_score(KNeighborsRegressor(15), z, wells.obsm["state"]).mean() > 0.97
    assert mixing(model) > 0.9


def test_the_batch_mmd_mixes_batches():
    adata = simulate_batches(400, 200, n_types=2, n_batches=2)
    without, with_mmd = (
        mixing(fit(adata, batch_offsets=False, batch_mmd_weight=weight, max_steps=150))
        for weight in (0, 1000)
    )
    assert with_mmd > without + 0.3


def test_the_prior_mmd_draws_the_posterior_to_the_prior(small):
    weak, strong = (
        fit(
            small,
            mmd_weight=weight,
            kl_weight_max=0.01,
            kl_weight=0.01,
            prior_components=1,
            max_steps=100,
        )
        .history["train_prior_mmd"]
        .iloc[-5:]
        .mean()
        for weight in (1e-6, 1e5)
    )
    assert strong < weak / 2


@pytest.mark.parametrize("contrastive", [True, False])
def test_a_marker_head_brings_out_a_state_that_only_markers_show(contrastive):
    adata = simulate_batches(400, 300, n_types=4, n_batches=2)
    rng = np.random.default_rng(0)
    state = rng.random(400) < 0.5
    adata.X = adata.X.toarray()
    adata.X[:, :3] = rng.poisson(np.where(state, 2, 0.05)[:, None], (400, 3))

    def accuracy(weight):
        options = {"use_gene_contrastive": contrastive, "gene_factor": weight, "max_steps": 150}
        z = fit(adata, adata.var_names[:3], **options).get_latent_representation()
        return cross_val_score(KNeighborsClassifier(15), z, state).mean()

    assert accuracy(300) > max(0.85, accuracy(0) + 0.1)


@pytest.mark.slow
def test_the_gate_finds_planted_dropouts():
    adata = simulate_batches(500, 100, n_types=2, n_batches=2)
    adata.X = adata.X.toarray()
    abundant = np.argsort(-adata.X.mean(0))
    adata.X[:, abundant[:5]] *= np.random.default_rng(0).random((500, 5)) > 0.3
    gates = (
        fit(adata, likelihood="zinb", max_steps=600, kl_weight_max=10)
        .module.gene_noise[1]
        .sigmoid()
        .detach()
    )
    assert gates[abundant[:5]].median() > 0.15
    assert gates[abundant[5:20]].max() < 0.05
