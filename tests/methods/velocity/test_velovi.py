import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from torch.profiler import profile

from cellweave import VELOVI
from cellweave.core.errors import InputError

# scvi.external.VELOVI's arguments, in its order.
_CELLS, _DRAWS = "adata indices gene_list", "batch_size return_mean return_numpy"
PEER = {
    "get_velocity": f"{_CELLS} n_samples n_samples_overall {_DRAWS} velo_statistic velo_mode clip",
    "get_latent_time": f"{_CELLS} time_statistic n_samples n_samples_overall {_DRAWS}",
    "get_state_assignment": f"{_CELLS} hard_assignment n_samples {_DRAWS}",
    "get_expression_fit": f"{_CELLS} n_samples {_DRAWS} restrict_to_latent_dim",
    "get_gene_likelihood": f"{_CELLS} n_samples {_DRAWS}",
    "get_directional_uncertainty": "adata n_samples gene_list n_jobs",
    "get_permutation_scores": "labels_key adata",
}


@pytest.mark.parametrize("method", PEER)
def test_methods_take_the_peers_arguments(method):
    assert list(inspect.signature(getattr(VELOVI, method)).parameters)[1:] == PEER[method].split()


def test_a_script_for_the_peer_runs(cells, tmp_path):
    VELOVI.setup_anndata(cells, spliced_layer="Ms", unspliced_layer="Mu")
    model = VELOVI(cells, 32, 4)
    model.train(3, lr=0.02, accelerator="cpu", train_size=0.8, enable_progress_bar=False)
    assert model.training_summary["steps"] == 3 * 2
    assert model.get_latent_representation().shape == (300, 4)
    assert model.history["elbo_validation"].is_monotonic_decreasing
    switch = torch.nn.functional.softplus(model.module.switch_time_unconstr).detach()
    np.testing.assert_allclose(switch, model.get_kinetics()["switch_time"], rtol=1e-5)
    model.save(f"{tmp_path}/new/")
    assert (tmp_path / "new" / "model.safetensors").exists()
    model.save(tmp_path, overwrite=True)
    assert VELOVI.load(tmp_path, cells).get_rates().keys() == {
        *("alpha", "beta", "gamma", "alpha_1", "lambda_alpha")
    }
    with pytest.raises(InputError, match="overwrite=True"):
        model.save(tmp_path, overwrite=False)
    with pytest.raises(InputError, match="Unknown parameter 'callbacks'"):
        model.train(callbacks=[])


def test_tables_subsets_and_draws(model, cells):
    genes, rows = cells.var_names[[1, 4]].tolist(), [9, 2, 5]
    for method in (model.get_velocity, model.get_latent_time):
        whole, part = method(n_samples=200), method(None, rows, genes, n_samples=200)
        assert whole.index.equals(cells.obs_names) and whole.columns.equals(cells.var_names)
        pd.testing.assert_frame_equal(part, whole.iloc[rows][genes], atol=0.05 * whole.std().max())
        draws = method(None, rows, genes, n_samples=200, return_mean=False)
        assert draws.shape == (200, 3, 2) and np.median(draws.std(0)) > 0
        np.testing.assert_allclose(draws.mean(0), part, atol=0.05 * whole.std().max())
        assert len(method(n_samples_overall=7, return_numpy=True)) == 7
    assert model.get_gene_likelihood(None, rows, genes).shape == (3, 2)
    with pytest.raises(InputError, match="Not fitted: 'nope'"):
        model.get_velocity(gene_list=["nope"])


def test_hard_states_are_the_likeliest_soft_ones(model):
    soft, names = model.get_state_assignment(n_samples=100)
    np.testing.assert_allclose(soft.sum(-1), 1, atol=1e-5)
    hard = model.get_state_assignment(hard_assignment=True, n_samples=100)[0]
    assert np.mean(hard.to_numpy() == np.array(names)[soft.argmax(-1)]) > 0.98


def test_velocity_follows_from_the_fit_and_the_rates(model):
    def fresh():
        return VELOVI.from_checkpoint(model.to_checkpoint(), model.adata, device="cpu")

    rates, (spliced, unspliced) = model.get_rates(), fresh().get_expression_fit()
    expected = rates["beta"] * unspliced - rates["gamma"] * spliced
    np.testing.assert_allclose(fresh().get_velocity(clip=False), expected, atol=1e-5)
    clipped = np.maximum(expected, -model.adata.layers["Ms"])
    np.testing.assert_allclose(fresh().get_velocity(), clipped, atol=1e-5)


def test_velocity_has_the_layers_units(model, cells, train):
    scaled = cells.copy()
    scaled.layers["Ms"] = 64 * cells.layers["Ms"]
    np.testing.assert_allclose(train(scaled).get_velocity() / 64, model.get_velocity(), atol=1e-4)


def test_uncertainty_is_that_of_the_given_cells_draws(model, cells):
    some, checkpoint = cells[:11].copy(), model.to_checkpoint()
    table, cosines = VELOVI.from_checkpoint(checkpoint).get_directional_uncertainty(some, 30)
    draws = VELOVI.from_checkpoint(checkpoint).get_velocity(some, n_samples=30, return_mean=False)
    expected = [np.corrcoef(cell.mean(0), cell)[0, 1:] for cell in draws.swapaxes(0, 1)]
    np.testing.assert_allclose(cosines, expected, atol=1e-4)
    assert table.index.equals(some.obs_names)
    angles = np.arccos(expected)
    np.testing.assert_allclose(table["directional_variance"], angles.var(1), atol=1e-4)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_draws(model):
    def largest(n_samples):
        tracemalloc.start()
        with profile(profile_memory=True) as tensors:
            model.summarise(n_samples=n_samples)
            arrays = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return arrays, max(event.self_cpu_memory_usage for event in tensors.events())

    few, many = largest(50), largest(500)
    all_draws = 500 * 300 * len(model.genes) * 4
    assert many[0] < all_draws / 3
    assert many[1] < 1.2 * few[1]


def test_permutation_scores_ignore_the_order_of_cells(model, cells):
    scores, shuffled = model.get_permutation_scores("label")
    assert scores.shape == (cells.n_vars, 4)
    again = model.get_permutation_scores("label", cells[::-1].copy())[0]
    pd.testing.assert_frame_equal(again, scores, atol=1e-3)
    first = (cells.obs["label"] == "stage 1").to_numpy()
    before, after = (adata.layers["Ms"][first] for adata in (cells, shuffled))
    np.testing.assert_array_equal(np.sort(before, 0), np.sort(after, 0))
    assert np.mean((before == after)[before > 0]) < 0.2


def test_a_saved_model_finds_its_genes_by_name(model, cells, tmp_path):
    model.save(tmp_path / "model.safetensors")
    loaded = VELOVI.load(tmp_path / "model.safetensors", cells[:, ::-1].copy(), device="cpu")
    pd.testing.assert_frame_equal(loaded.get_velocity()[cells.var_names], model.get_velocity())
    assert loaded.get_velocity(cells[:, 2:].copy()).columns.equals(cells.var_names[2:])


def test_the_seed_decides_and_labels_do_not(model, cells, train):
    state = torch.get_rng_state()
    cells.obs = cells.obs[[]]
    pd.testing.assert_frame_equal(train(cells).get_velocity(), model.get_velocity())
    assert not np.allclose(train(cells, seed=1).get_rates()["beta"], model.get_rates()["beta"])
    assert torch.equal(state, torch.get_rng_state())


def test_only_the_linear_decoder_has_loadings(model, cells, train):
    assert train(cells, linear_decoder=True).get_loadings().shape == (cells.n_vars, 10)
    with pytest.raises(InputError, match="linear_decoder=True"):
        model.get_loadings()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
@pytest.mark.parametrize("formulation", ["cellweave", "published"])
def test_a_model_trained_on_the_card_gives_the_same_velocity_on_the_cpu(cells, formulation):
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells, formulation=formulation)
    model.train(device="cuda")
    on_cpu = VELOVI.from_checkpoint(model.to_checkpoint(), cells, device="cpu")
    np.testing.assert_allclose(model.get_velocity(), on_cpu.get_velocity(), atol=1e-3)
