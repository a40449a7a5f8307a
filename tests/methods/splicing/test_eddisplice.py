import anndata as ad
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.metrics import r2_score

from cellweave import EDDISPLICE
from cellweave.core.errors import InputError
from cellweave.methods.splicing import evaluation
from cellweave.methods.splicing.simulation import simulate_splicing

LAYERS = "junc_ratio", "cell_by_junction_matrix", "cell_by_cluster_matrix", "psi_mask"


@pytest.fixture
def cells():
    return simulate_splicing(120, 40)


def trained(adata, max_steps=12, setup=None, **options):
    EDDISPLICE.setup_anndata(adata, **setup or {})
    model = EDDISPLICE(adata, max_steps=max_steps, **options)
    model.train(device="cpu")
    return model


def totals(adata):
    events = adata.var["event_id"].astype(str)
    return adata.to_df().T.groupby(events).transform("sum").T.to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"splice_likelihood": "binomial"},
        {"splice_likelihood": "beta_binomial"},
        {"latent_distribution": "ln"},
        {"encoder": "pairs", "svd_shortcut": False, "ridge": 10},
    ],
    ids=str,
)
def test_planted_types_and_psi_are_recovered(options):
    adata = simulate_splicing(300, 150, effect=2)
    model, labels = trained(adata, 150, **options), adata.obs["label"].to_numpy(dtype=str)
    assert evaluation.label_accuracy(model.get_latent_representation(), labels) > 0.9
    truth = np.asarray(adata.varm["true_psi"]).T[np.unique(labels, return_inverse=True)[1]]
    error = np.square(model.get_normalized_splicing(return_numpy=True) - truth).mean()
    assert error < 0.7 * truth.var(0).mean()


def test_without_structure_it_does_as_well_as_the_mean():
    adata = simulate_splicing(150, 200, changed_share=0)
    visible, hidden = evaluation.hide_events(evaluation.by_event(adata, np.arange(150)), 0)
    errors = evaluation.hidden_errors(trained(visible, 150), visible, hidden)
    assert errors["rmse"] < 1.01 * errors["junction_mean_rmse"]


def test_a_batch_effect_alone_is_no_gain():
    adata = simulate_splicing(200, 80, changed_share=0, sample_effect=0.7)
    visible, hidden = evaluation.hide_events(evaluation.by_event(adata, np.arange(200)), 0)
    model = trained(visible, 100, {"batch_key": "sample"})
    errors = evaluation.hidden_errors(model, visible, hidden)
    assert 0.99 * errors["average_cell_rmse"] < errors["rmse"] < 0.9 * errors["junction_mean_rmse"]

    renamed = visible.copy()
    renamed.obs = renamed.obs.rename(columns={"sample": "plate"})
    EDDISPLICE.setup_anndata(renamed, batch_key="plate")
    assert evaluation.hidden_errors(model, renamed, hidden) == errors


@pytest.mark.parametrize(
    "option",
    [
        *({"code_dim": 4}, {"h_hidden_dim": 8}, {"encoder_hidden_dim": 8}, {"encoder_n_layers": 1}),
        *({"dropout_rate": 0.5}, {"learn_concentration": False}, {"pool_mode": "sum"}),
        *({"encode_covariates": True}, {"deeply_inject_covariates": False}, {"eps": 0.1}),
        *({"initialize_embeddings_from_pca": False}, {"latent_distribution": "ln"}),
        *({"n_steps_kl_warmup": 0}, {"n_epochs_kl_warmup": 9}, {"train_size": 0.5}),
        *({"weight_decay": 5}, {"preset": "published"}),
    ],
    ids=str,
)
def test_each_option_changes_the_result(cells, option):
    setup = {"batch_key": "sample"}
    usual, changed = (
        trained(cells, 4, setup, **o).get_latent_representation() for o in ({}, option)
    )
    assert np.isfinite(changed).all() and not np.allclose(usual, changed, atol=1e-6, rtol=0)


def test_a_script_for_the_original_runs_and_ignores_unobserved_values(cells):
    k, n = cells.X.toarray(), totals(cells)
    mask = (n > 0) & (np.arange(120) % 7 > 0)[:, None]
    results = []
    for rubbish in (0, 5):
        tables = k / np.maximum(n, 1), k, n
        cells.layers.update(
            zip(LAYERS, [*(np.where(mask, t, rubbish) for t in tables), mask], strict=True)
        )
        EDDISPLICE.setup_anndata(cells, *LAYERS, batch_key="sample")
        model = EDDISPLICE(None, 8, 16, latent_dim=3)
        model.train(2, 1e-3, "cpu", adata=cells, train_size=0.8, plan_kwargs={"lr_min": 1e-5})
        results.append(model.get_latent_representation())
    np.testing.assert_array_equal(*results)
    assert results[0].shape == (120, 3) and model.history["epoch"].tolist() == [1, 2]
    with pytest.raises(InputError, match="Unknown parameter 'callbacks'"):
        model.train(callbacks=[])


def test_an_observed_psi_of_zero_differs_from_none(cells):
    model, probes = trained(cells, svd_shortcut=False), cells[:3].copy()
    first, second = cells.var.groupby("event_id", observed=True).head(1).index[:2]
    probes.X = sparse.csr_matrix(9 * np.array([cells.var_names == n for n in (first, second, "")]))
    z = model.get_latent_representation(probes)
    assert np.isfinite(z).all() and len(np.unique(z.round(5), axis=0)) == 3


def test_psi_sums_to_one_and_the_posterior_leans_to_the_reads(cells):
    model, k, n = (
        trained(cells, learn_concentration=False, concentration=4),
        cells.X.toarray(),
        totals(cells),
    )
    decoded = model.get_normalized_splicing()
    np.testing.assert_allclose(
        decoded.T.groupby(cells.var["event_id"], observed=True).sum(), 1, atol=1e-5
    )
    np.testing.assert_allclose(
        model.get_posterior_splicing(), (4 * decoded + k) / (4 + n), atol=1e-5
    )
    part = model.get_normalized_splicing(indices=[5, 2], batch_size=1)
    pd.testing.assert_frame_equal(part, decoded.iloc[[5, 2]], atol=1e-5)
    drawn = model.get_normalized_splicing(use_z_mean=False, n_samples=50)
    np.testing.assert_allclose(drawn, decoded, atol=0.02)


def test_covariates_take_their_effects_out_of_the_decoder():
    adata = simulate_splicing(300, 100, changed_share=0, n_samples=2, sample_effect=1)
    adata.obs["dose"] = adata.obs["sample"].factorize()[0] * 50.0
    psi = pd.DataFrame(
        np.where((n := totals(adata)) > 0, adata.X.toarray() / np.maximum(n, 1), np.nan)
    )
    expected = psi.groupby(adata.obs["dose"].to_numpy()).mean().diff().iloc[1].fillna(0)
    for setup in (
        {"categorical_covariate_keys": ["sample"]},
        {"continuous_covariate_keys": ["dose"]},
    ):
        model, pair = (
            trained(adata, 100, setup, ridge=10),
            ad.AnnData(adata.X[[0, 0]], var=adata.var),
        )
        pair.obs = adata.obs.drop_duplicates("sample").iloc[:2]
        change = np.diff(model.get_normalized_splicing(pair), axis=0)[0]
        assert r2_score(expected, change) > 0.6


def test_early_stopping_keeps_the_best_or_the_last_weights(cells):
    options = {
        "train_size": 0.5,
        "early_stopping_patience": 2,
        "n_steps_kl_warmup": 0,
        "lr": 0.05,
        "ridge": 0,
    }
    best, last = (
        trained(cells, 500, save_best=save, **options).training_summary for save in (True, False)
    )
    assert best["best_step"] == best["steps"] - 2 * 2 < 400
    assert last["best_step"] == last["steps"] == best["steps"]


def test_a_saved_model_finds_its_junctions_by_name(cells, tmp_path):
    cells = cells[:, np.random.default_rng(0).permutation(cells.n_vars)].copy()
    model = trained(cells)
    model.save(tmp_path)
    loaded = EDDISPLICE.load(tmp_path, cells[:, ::-1].copy(), device="cpu")
    pd.testing.assert_frame_equal(loaded.get_posterior_splicing(), model.get_posterior_splicing())
    cells.var_names = "other " + cells.var_names
    with pytest.raises(InputError, match="none of the model's events"):
        loaded.get_latent_representation(cells)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_a_model_trained_on_the_card_gives_the_same_psi_on_the_cpu(cells):
    EDDISPLICE.setup_anndata(cells, batch_key="sample")
    model = EDDISPLICE(cells)
    model.train(device="cuda")
    on_cpu = EDDISPLICE.from_checkpoint(model.to_checkpoint(), cells, device="cpu")
    np.testing.assert_allclose(
        model.get_posterior_splicing(), on_cpu.get_posterior_splicing(), atol=1e-3
    )
