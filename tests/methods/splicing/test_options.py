"""Each of the original's arguments has the effect that its manual states."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

from cellweave import EDDISPLICE
from cellweave.core.errors import InputError
from cellweave.methods.splicing import fitting
from cellweave.methods.splicing.simulation import simulate_splicing

# The original's arguments with its defaults, in its order.
MODEL = {
    **{"code_dim": 16, "h_hidden_dim": 64, "encoder_hidden_dim": 128, "encoder_n_layers": 2},
    **{"latent_dim": 10, "dropout_rate": 0.1, "learn_concentration": True},
    **{"splice_likelihood": "dirichlet_multinomial", "encode_covariates": False},
    **{"deeply_inject_covariates": True, "initialize_embeddings_from_pca": True},
    **{"pool_mode": "mean", "max_nobs": -1, "latent_distribution": "normal"},
}
TRAINING = {
    **{"max_epochs": 200, "lr": 1e-4, "accelerator": "auto", "devices": "auto"},
    **{"train_size": None, "validation_size": None, "shuffle_set_split": True, "batch_size": 512},
    **{"weight_decay": 1e-3, "eps": 1e-8, "early_stopping": True, "save_best": True},
    **{"check_val_every_n_epoch": None, "n_steps_kl_warmup": None, "n_epochs_kl_warmup": 10},
    **{"reduce_lr_on_plateau": False, "lr_factor": 0.6, "lr_patience": 30, "lr_threshold": 0.0},
    **{"lr_min": 0.0, "datasplitter_kwargs": None, "plan_kwargs": None},
}


@pytest.fixture
def cells():
    adata = simulate_splicing(80, 20, n_samples=2)
    adata.obs["dose"] = np.linspace(0, 1, 80)
    EDDISPLICE.setup_anndata(adata)
    return adata


@pytest.fixture
def plans(monkeypatch):
    """The cells and the plan of each fit."""
    made, plan = [], fitting.plan_eddisplice

    def noted(reads, split, *others):
        made.append((split, plan(reads, split, *others)))
        return made[-1][1]

    monkeypatch.setattr(fitting, "plan_eddisplice", noted)
    return made


def trained(adata, training=None, **options):
    model = EDDISPLICE(adata, **options)
    model.train(**{"max_epochs": 2, "accelerator": "cpu"} | (training or {}))
    return model


def inputs_of(layer, call):
    seen = []
    with layer.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        call()
    return seen


def test_the_originals_defaults_go_by_position_and_are_the_presets(cells):
    model, preset = EDDISPLICE(cells, *MODEL.values()), EDDISPLICE(cells, preset="published")
    model.train(2, *list(TRAINING.values())[1:])
    stated = (MODEL | TRAINING | {"train_size": 0.9}).items()
    expected = {name: value for name, value in stated if name in model.params.model_dump()}
    assert preset.params.model_dump(include=set(expected)) == expected
    assert model.params.model_dump(include=set(expected)) == expected | {"max_epochs": 2}


def test_sizes_are_those_of_the_networks(cells):
    sizes = {"code_dim": 5, "h_hidden_dim": 7, "encoder_hidden_dim": 9, "encoder_n_layers": 3}
    module = EDDISPLICE(cells, latent_dim=4, **sizes).module
    h, encoder = (
        [tuple(weights.T.shape) for weights in part.parameters() if weights.ndim == 2]
        for part in (module.h, module.encoder)
    )
    assert module.codes.shape == (cells.n_vars, 5)
    assert h == [(1 + 5, 7), (7, 5)]
    assert encoder == [(5, 9), (9, 9), (9, 9), (9, 2 * 4)]


def test_junc2atse_gives_each_junctions_event_in_the_datas_order(cells):
    cells = cells[:, np.random.default_rng(0).permutation(cells.n_vars)].copy()
    mapping = EDDISPLICE(cells).module.junc2atse
    assert mapping.is_sparse
    expected = np.eye(20)[cells.var["event_id"].factorize()[0]]
    np.testing.assert_array_equal(mapping.to_dense(), expected)


@pytest.mark.parametrize("likelihood", ["binomial", "beta_binomial", "dirichlet_multinomial"])
def test_psi_is_a_linear_decoders_under_the_likelihood(cells, likelihood):
    model = trained(cells, splice_likelihood=likelihood)
    loadings, intercepts = (
        w.detach().numpy() for w in (model.module.loadings, model.module.intercepts)
    )
    logits = model.get_latent_representation() @ loadings.T + intercepts
    first = (cells.var["event_id"] == "event0").to_numpy()
    is_joint = likelihood == "dirichlet_multinomial"
    expected = softmax(logits[:, first], 1) if is_joint else expit(logits[:, first])
    psi = model.get_normalized_splicing(return_numpy=True)
    np.testing.assert_allclose(psi[:, first], expected, atol=1e-5)


@pytest.mark.parametrize("likelihood", ["beta_binomial", "dirichlet_multinomial"])
@pytest.mark.parametrize("learn", [True, False])
def test_the_concentration_moves_only_if_it_is_learned(cells, likelihood, learn):
    model = trained(cells, splice_likelihood=likelihood, learn_concentration=learn)
    assert np.allclose(model.module.concentrations.detach(), 3) != learn


@pytest.mark.parametrize(
    "setup, column",
    [
        ({"batch_key": "sample"}, "sample"),
        ({"categorical_covariate_keys": ["label"]}, "label"),
        ({"continuous_covariate_keys": ["dose"]}, "dose"),
    ],
)
@pytest.mark.parametrize("encoded, injected", [(False, False), (False, True), (True, False)])
def test_covariates_reach_the_part_that_is_named(cells, setup, column, encoded, injected):
    EDDISPLICE.setup_anndata(cells, **setup)
    options = {"encode_covariates": encoded, "deeply_inject_covariates": injected}
    model = trained(cells, reserved_share=0, **options)
    other = cells.copy()
    other.obs[column] = cells.obs[column].to_numpy()[::-1]
    for method, changes in [
        (model.get_latent_representation, encoded),
        (model.get_normalized_splicing, encoded or injected),
    ]:
        assert np.array_equal(method(), method(other)) != changes


def test_a_size_factor_is_checked_and_unused(cells):
    without = trained(cells).get_normalized_splicing()
    EDDISPLICE.setup_anndata(cells, size_factor_key="dose")
    np.testing.assert_array_equal(trained(cells).get_normalized_splicing(), without)
    with pytest.raises(InputError, match="'depth'"):
        EDDISPLICE.setup_anndata(cells, size_factor_key="depth")


@pytest.mark.parametrize("from_pca", [True, False])
def test_an_svd_starts_the_two_junctions_of_an_event_opposite(cells, from_pca):
    codes = trained(cells, {"lr": 1e-9}, initialize_embeddings_from_pca=from_pca).module.codes
    sizes = cells.var.groupby("event_id", observed=True)["event_id"].transform("size")
    pairs = codes.detach()[np.flatnonzero(sizes == 2)]
    assert (torch.cosine_similarity(pairs[::2], pairs[1::2]).max() < -0.9) == from_pca


@pytest.mark.parametrize("encoder", ["knots", "pairs"])
def test_the_sum_is_the_mean_times_the_observed_junctions(cells, encoder):
    def pooled(mode):
        options = {"pool_mode": mode, "encoder": encoder, "half_weight_reads": 0}
        model = trained(cells, {"lr": 1e-12}, **options)
        return inputs_of(model.module.encoder, model.get_latent_representation)[0].norm(dim=1)

    mapping = EDDISPLICE(cells).module.junc2atse.to_dense().numpy()
    observed = (cells.X @ mapping @ mapping.T > 0).sum(1)
    shares = (pooled("sum") / pooled("mean")).numpy()[observed > 0] / observed[observed > 0]
    np.testing.assert_allclose(shares, shares[0], rtol=1e-3)


def test_max_nobs_bounds_a_chunk_and_changes_no_result(cells):
    whole, chunked = (trained(cells, encoder="pairs", dropout_rate=0, max_nobs=n) for n in (-1, 99))
    sizes = [
        max(map(len, inputs_of(model.module.h, model.get_latent_representation)))
        for model in (whole, chunked)
    ]
    assert sizes[0] > sizes[1] == 99
    np.testing.assert_allclose(
        *(m.get_latent_representation() for m in (whole, chunked)), atol=1e-3
    )


@pytest.mark.parametrize("give_mean", [True, False])
def test_a_logistic_normal_lies_on_the_simplex(cells, give_mean):
    z = trained(cells, latent_distribution="ln").get_latent_representation(give_mean=give_mean)
    assert (z > 0).all()
    np.testing.assert_allclose(z.sum(1), 1, atol=1e-5)


def test_cells_and_draws_are_those_asked_for(cells):
    model = trained(cells)
    mean = model.get_latent_representation()
    np.testing.assert_allclose(
        model.get_latent_representation(None, [7, 3], True, 1), mean[[7, 3]], atol=1e-5
    )
    draws = model.get_latent_representation(indices=[7] * 400, give_mean=False)
    assert draws.std(0).min() > 0.05
    np.testing.assert_allclose(draws.mean(0), mean[7], atol=4 * draws.std(0).max() / 20)

    model = trained(cells, reserved_share=0)
    one, many = (
        model.get_normalized_splicing(None, [7] * 50, False, n).std().mean() for n in (1, 100)
    )
    assert many == pytest.approx(one / 10, rel=0.3) and many > 0


@pytest.mark.parametrize("silent, lines", [(True, []), (False, ["40", "80"])])
def test_progress_is_shown_on_request(cells, capsys, silent, lines):
    trained(cells).get_normalized_splicing(batch_size=40, silent=silent)
    assert capsys.readouterr().out.splitlines() == [f"Decoded {n} cells." for n in lines]


@pytest.mark.parametrize(
    "given, n_training, n_held",
    [
        ({}, 80, 0),
        ({"train_size": 0.75}, 60, 20),
        ({"validation_size": 0.25}, 60, 20),
        ({"train_size": 0.5, "validation_size": 0.25}, 40, 20),
        ({"datasplitter_kwargs": {"train_size": 0.5}}, 40, 40),
        ({"early_stopping": True}, 72, 8),
        ({"save_best": True}, 72, 8),
    ],
    ids=str,
)
@pytest.mark.parametrize("shuffle", [True, False])
def test_the_split(cells, plans, given, n_training, n_held, shuffle):
    trained(cells, given | {"shuffle_set_split": shuffle, "max_epochs": 1})
    training, held = plans[0][0]
    assert (len(training), len(held)) == (n_training, n_held)
    used = np.concatenate([held, training])
    assert len(set(used)) == len(used) and (np.diff(used) == 1).all() != shuffle


@pytest.mark.parametrize(
    "given, checked_steps",
    [
        ({"batch_size": 20}, [2, 4, 6, 8]),
        ({"batch_size": 40}, [1, 2, 3, 4]),
        ({"batch_size": 20, "check_val_every_n_epoch": 2}, [4, 8]),
    ],
    ids=str,
)
def test_epochs_minibatches_and_checks(cells, given, checked_steps):
    history = trained(cells, {"max_epochs": 4, "train_size": 0.5} | given).history
    assert history.dropna(subset="validation_loss")["step"].tolist() == checked_steps


@pytest.mark.parametrize(
    "given, weights",
    [
        ({"n_epochs_kl_warmup": 4}, [0, 0.25, 0.5, 0.75, 1]),
        ({"plan_kwargs": {"n_epochs_kl_warmup": 0}}, [1, 1, 1, 1, 1]),
        ({"n_steps_kl_warmup": 2}, [0, 0.5, 1, 1, 1]),
    ],
    ids=str,
)
def test_the_kl_weight_warms_up(cells, given, weights):
    terms = trained(cells, {"max_epochs": 5, "batch_size": 80} | given).history
    weighted = terms["train_loss"] - terms["train_reconstruction"] - terms["train_ridge"]
    np.testing.assert_allclose(weighted / terms["train_latent_kl"], weights, atol=1e-4)


@pytest.mark.parametrize("early_stopping", [True, False])
def test_only_early_stopping_ends_a_fit_that_stalls(cells, early_stopping):
    stalled = {"lr": 1e-30, "max_epochs": 9, "early_stopping_patience": 2, "train_size": 0.4}
    model = trained(cells, stalled | {"n_steps_kl_warmup": 0, "early_stopping": early_stopping})
    assert len(model.history) == (3 if early_stopping else 9)


@pytest.mark.parametrize(
    "given, share",
    [
        ({"reduce_lr_on_plateau": False}, 1),
        ({}, 0.6**4),
        ({"lr_factor": 0.5}, 0.5**4),
        ({"lr_patience": 1}, 0.6**2),
        ({"lr_min": 4e-3}, 0.8),
    ],
    ids=str,
)
def test_a_plateau_lowers_the_rate(cells, plans, given, share):
    # No check can gain this much.
    plateau = {"reduce_lr_on_plateau": True, "lr_threshold": 1e9, "lr_patience": 0}
    fixed = {"max_epochs": 5, "n_steps_kl_warmup": 0, "lr_schedule": "constant"}
    trained(cells, fixed | plateau | given)
    assert plans[0][1].schedule.rate_factor(0) == pytest.approx(share)


@pytest.mark.parametrize("lr, eps, decay", [(1e-3, 1e-8, 0), (1e-2, 1e-8, 0), (1e-2, 1e9, 5)])
def test_a_step_is_adamws(cells, lr, eps, decay):
    model = EDDISPLICE(cells, lr_schedule="constant")
    weights = model.module.encoder[-1].bias
    shrunk = (1 - lr * decay) * weights.detach().clone()
    model.train(max_steps=1, lr=lr, eps=eps, weight_decay=decay, accelerator="cpu")
    step = (weights - shrunk).abs().max().item()
    assert step == pytest.approx(lr if eps < 1 else 0, abs=1e-6)
