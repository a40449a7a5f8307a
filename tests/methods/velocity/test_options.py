"""Each of the peer's arguments has the effect that its manual states."""

import numpy as np
import pytest

from cellweave import VELOVI
from cellweave.methods.velocity.simulation import simulate_velocity


@pytest.fixture(scope="module")
def prepared():
    return VELOVI.preprocess(simulate_velocity(200, 30), seed=0)


@pytest.fixture
def cells(prepared):
    return prepared.copy()


def fresh(model):
    """A copy, whose first call draws what any other copy's does."""
    return VELOVI.from_checkpoint(model.to_checkpoint(), model.adata, device="cpu")


def test_the_named_layers_are_the_ones_modelled(model, cells):
    renamed = cells.copy()
    renamed.layers["s"], renamed.layers["u"] = renamed.layers.pop("Ms"), renamed.layers.pop("Mu")
    VELOVI.setup_anndata(renamed, spliced_layer="s", unspliced_layer="u")
    same = VELOVI(renamed, max_steps=30)
    same.train(device="cpu")
    np.testing.assert_array_equal(same.get_velocity(), model.get_velocity())


def test_the_fit_is_of_spliced_then_unspliced(cells, train):
    cells.layers["Mu"] = 0.1 * cells.layers["Mu"]
    model = train(cells, 150)
    for name, fit in zip(("Ms", "Mu"), model.get_expression_fit(n_samples=10), strict=True):
        observed = cells.layers[name]
        assert np.square(fit.to_numpy() - observed).mean() < 0.5 * observed.var(0).mean()


def test_sizes_are_those_of_the_encoder(cells):
    VELOVI.setup_anndata(cells)
    encoder = VELOVI(cells, 7, 3, 2).module.encoder
    shapes = [tuple(weights.T.shape) for weights in encoder.parameters() if weights.ndim == 2]
    assert shapes == [(2 * cells.n_vars, 7), (7, 7), (7, 2 * 3)]


def test_latent_draws_follow_the_returned_distribution(model):
    mean, variance = model.get_latent_representation(return_dist=True)
    np.testing.assert_array_equal(model.get_latent_representation(), mean)
    noise = (model.get_latent_representation(give_mean=False) - mean) / np.sqrt(variance)
    assert abs(noise.mean()) < 0.1 and noise.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("t_max", [5, 20])
def test_max_statistics_are_those_of_the_likeliest_state(cells, train, t_max):
    model = train(cells, t_max=t_max, flow_weight=0)
    state = fresh(model).get_state_assignment(hard_assignment=True, n_samples=1)[0].to_numpy()
    time = fresh(model).get_latent_time(time_statistic="max", return_numpy=True)
    velocity = fresh(model).get_velocity(velo_statistic="max", return_numpy=True)
    change = fresh(model).get_velocity(velo_statistic="max", velo_mode="unspliced").to_numpy()
    switch = model.get_kinetics()["switch_time"].to_numpy()
    expected = {
        "induction": (time > 0) & (time < switch) & (velocity > 0) & (change > 0),
        "induction_steady": (time == switch) & (velocity == 0) & (change == 0),
        "repression": (time > switch) & (time < t_max) & (change <= 0),
        "repression_steady": (time == 0) & (velocity == 0) & (change == 0),
    }
    assert len(np.unique(state)) >= 3
    for name, holds in expected.items():
        assert holds[state == name].all(), name


def test_unspliced_velocity_is_transcription_less_splicing(model):
    rates, unspliced = model.get_rates(), fresh(model).get_expression_fit()[1]
    is_on = fresh(model).get_state_assignment(n_samples=1)[0][..., :2].sum(-1)
    found = fresh(model).get_velocity(velo_mode="unspliced", clip=False)
    np.testing.assert_allclose(found, is_on * rates["alpha"] - rates["beta"] * unspliced, atol=1e-5)


@pytest.mark.parametrize("changing", [True, False])
def test_two_rates_belong_to_time_dependent_transcription(cells, train, changing):
    rates = train(cells, 5, time_dep_transcription_rate=changing).get_rates()
    for name, values in rates.items():
        assert values.shape == (cells.n_vars,)
        assert (values > 0).all() == (changing or name in ("alpha", "beta", "gamma"))


@pytest.mark.parametrize("from_data", [True, False])
def test_gamma_starts_from_the_data_on_request(cells, train, from_data):
    gamma = train(cells, 1, learning_rate=1e-9, gamma_init_data=from_data).get_rates()["gamma"]
    assert (np.ptp(gamma) > 0.05) == from_data


def test_the_likelihood_falls_when_a_layer_is_shuffled(model, cells):
    shuffled = cells.copy()
    shuffled.layers["Mu"] = np.random.default_rng(0).permuted(cells.layers["Mu"], axis=0)
    assert model.get_gene_likelihood(shuffled).mean() < model.get_gene_likelihood().mean() - 0.5


def test_a_fit_can_be_restricted_to_one_dimension(cells, train):
    for n_latent in (1, 2):
        model = train(cells, 5, n_latent=n_latent)
        whole, part = (
            fresh(model).get_expression_fit(restrict_to_latent_dim=only)[0] for only in (None, 0)
        )
        assert whole.equals(part) == (n_latent == 1)


def test_the_published_loss_has_the_published_terms(cells):
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells, 16, preset="published", penalty_scale=0.7)
    model.train(4, accelerator="cpu", plan_kwargs={"n_epochs_kl_warmup": 2})
    t, annealed = (
        model.history.rename(columns=lambda n: n.removeprefix("train_")),
        np.r_[0, 0.5, 1, 1],
    )
    expected = t["reconstruction"] + t["state_kl"] + annealed * t["latent_kl"]
    np.testing.assert_allclose(t["loss"], expected + 0.7 * (1 - annealed) * t["switch"], rtol=1e-5)


@pytest.mark.parametrize(
    "given, steps",
    [
        ({"train_size": 1.0}, 10),
        ({"train_size": 0.5}, 5),
        ({"validation_size": 0.2}, 8),
        ({"external_indexing": [np.arange(60), np.arange(60, 90)]}, 3),
    ],
)
def test_an_epoch_covers_the_training_cells(cells, given, steps):
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells)
    model.train(max_epochs=1, batch_size=20, accelerator="cpu", **given)
    assert model.training_summary["steps"] == steps


@pytest.mark.parametrize("early_stopping", [True, False])
def test_only_early_stopping_ends_a_fit_that_stalls(cells, early_stopping):
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells, kl_warmup_epochs=0, batch_size=256)
    model.train(9, 1e-30, early_stopping=early_stopping, early_stopping_patience=2, device="cpu")
    assert len(model.history) == (3 if early_stopping else 9)


@pytest.mark.parametrize("lr, clip, decay", [(1e-3, 10, 0), (1e-2, 10, 0), (1e-2, 1e-20, 5)])
def test_a_step_is_a_clipped_adamws(cells, lr, clip, decay):
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells, 16, preset="published")
    weights = model.module.raw_switch
    shrunk = (1 - lr * decay) * weights.detach().clone()
    model.train(1, lr, decay, "cpu", gradient_clip_val=clip)
    assert (weights - shrunk).abs().max().item() == pytest.approx(lr * (clip > 1), abs=1e-6)
