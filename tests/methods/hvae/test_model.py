import subprocess
import sys

import anndata as ad
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from cellweave import HVAE
from cellweave.core.errors import DivergenceError, InputError
from cellweave.io import checkpoint
from cellweave.methods.hvae.params import HVAEParams
from cellweave.methods.hvae.simulation import simulate_batches


def trained(adata, batch_key="batch", **options):
    HVAE.setup_anndata(adata, batch_key)
    model = HVAE(adata, **{"max_steps": 12, "batch_size": 64} | options)
    model.train(device="cpu")
    return model


# A value for every option that differs from its default, and what it needs to show an effect.
CHANGES = {
    "formulation": "published",
    "latent_dim": 7,
    "hidden_dim": 32,
    "n_layers": 2,
    "dropout": 0.5,
    "input_dropout": 0.0,
    "likelihood": "zinb",
    "alignment": "assumed",
    "input_depth": 100.0,
    "dispersion": "gene-cell",
    "batch_offsets": False,
    "encode_covariates": False,
    "decoder_covariates": True,
    "prior_components": None,
    "shared_base_prior": False,
    "use_gene_contrastive": False,
    "reconstruction_weight": 0.1,
    "kl_weight": 2.0,
    "kl_weight_max": 0.5,
    "kl_warmup_epochs": 3,
    "library_kl": "marginalized",
    "mmd_weight": 10.0,
    "batch_mmd_weight": 0.0,
    "gene_factor": 0.0,
    "temperature": 0.1,
    "gene_contrastive_cross_batch_only": True,
    "epochs": 1,
    "max_steps": 5,
    "batch_size": 32,
    "categorical_covariate_keys": "label",
    "sampler": "domain",
    "learning_rate": 0.01,
    "lr_schedule": "halving",
    "weight_decay": 1.0,
    "gradient_clip": 1e-6,
    "validation_fraction": 0.0,
}


@pytest.mark.parametrize(
    "option",
    sorted(set(HVAEParams.model_fields) - {"patience", "muon_factor", "continuous_covariate_keys"}),
)
def test_every_option_changes_the_embedding(small, option):
    default = trained(small).get_latent_representation()
    changed = trained(small, **{option: CHANGES[option]}).get_latent_representation()
    assert np.isfinite(changed).all()
    assert changed.shape != default.shape or np.abs(changed - default).max() > 1e-4


def test_patience_stops_an_overfitting_model(small):
    options = {"max_steps": 600, "validation_fraction": 0.5, "kl_weight_max": 0.01, "patience": 1}
    summary = trained(small, input_dropout=0, **options).training_summary
    assert summary["best_step"] < summary["steps"] < 600


def test_same_seed_same_result_whatever_the_labels_and_global_state(small):
    first = trained(small).get_latent_representation()
    torch.manual_seed(99)
    state = torch.get_rng_state()
    del small.obs["label"]
    np.testing.assert_array_equal(trained(small).get_latent_representation(), first)
    assert torch.equal(torch.get_rng_state(), state)
    assert not np.array_equal(trained(small, seed=1).get_latent_representation(), first)


@pytest.mark.parametrize("preset, contrastive", [(1, True), ("classifier", False)])
def test_presets_train_and_yield_to_explicit_values(small, preset, contrastive):
    HVAE.setup_anndata(small)
    model = HVAE(small, preset=preset, hidden_dim=16)
    model.train(epochs=3)
    assert model.get_latent_representation().shape == (240, 90)
    assert model.history["epoch"].tolist() == [1, 2, 3]
    params = model.params
    assert (params.hidden_dim, params.batch_size, params.library_kl) == (16, 255, "original")
    assert params.use_gene_contrastive == params.encode_covariates == contrastive
    assert params.shared_base_prior == contrastive


@pytest.mark.parametrize("preset", [None, 1, 2])
@pytest.mark.parametrize("n_cells", [1, 3, 129])
def test_odd_data_gives_every_cell_a_finite_embedding(small, n_cells, preset):
    adata = ad.AnnData(small.X[:n_cells].toarray(), small.obs[:n_cells], small.var)
    adata.obs["batch"] = ["alone", *adata.obs["batch"][1:]]
    adata.X[2:3] = adata.X[:, 70] = 0
    model = trained(adata, preset=preset, batch_size=128, validation_fraction=0.005)
    assert np.isfinite(model.get_latent_representation()).all()
    assert len(model.get_latent_representation()) == n_cells


def test_a_saved_model_gives_the_same_cells_in_a_new_process(small, tmp_path):
    model = trained(small)
    model.save(tmp_path / "model.safetensors")
    small.write_h5ad(tmp_path / "cells.h5ad")
    script = (
        "import anndata, numpy; from cellweave import HVAE;"
        "model = HVAE.load('model.safetensors', anndata.read_h5ad('cells.h5ad'), device='cpu');"
        "numpy.save('z.npy', model.get_latent_representation())"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), model.get_latent_representation())


def test_other_data_is_aligned_by_name(small, caplog):
    model = trained(small[:, :120].copy())
    expected = model.get_latent_representation()
    reordered = small[::-1, np.random.default_rng(0).permutation(150)].copy()
    np.testing.assert_allclose(
        model.get_latent_representation(reordered)[::-1], expected, atol=1e-5
    )
    np.testing.assert_allclose(
        model.get_latent_representation(small[[1]]), expected[[1]], atol=1e-5
    )
    model.get_latent_representation(small[:, :108].copy())
    assert "lacks 12 of the model's 120 genes" in caplog.text
    with pytest.raises(InputError, match="lacks 110 of"):
        model.get_latent_representation(small[:, 110:].copy())
    small.obs["batch"] = "new"
    with pytest.raises(InputError, match="not trained on batch 'new'"):
        model.get_latent_representation(small)


def test_files_that_are_not_this_releases_models_are_refused(small, tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        trained(small).save(path)
    with pytest.raises(InputError, match="newer model format 99"):
        HVAE.load(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a complete cellweave model"):
        HVAE.load(path)
    save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(InputError, match="not a cellweave model"):
        HVAE.load(path)


def test_a_model_that_diverges_at_once_stays_untrained(small):
    HVAE.setup_anndata(small)
    model = HVAE(small, learning_rate=1e4)
    with pytest.raises(DivergenceError, match="diverged in epoch"):
        model.train()
    assert not model.is_trained


@pytest.mark.usefixtures("diverging_at_step_20")
def test_divergence_leaves_usable_weights(small):
    HVAE.setup_anndata(small)
    model = HVAE(small)
    with pytest.raises(DivergenceError, match="diverged in epoch") as caught:
        model.train(max_steps=40)
    assert np.isfinite(model.get_latent_representation()).all()
    assert all(np.isfinite(t).all() for t in caught.value.last_good.tensors.values())


def test_a_model_remembers_its_layer(small, tmp_path):
    small.layers["corrected"] = small.X.multiply(small.X > 1).tocsr()
    fresh = small.copy()
    HVAE.setup_anndata(small, layer="corrected")
    model = HVAE(small)
    model.train(max_steps=5, device="cpu")
    expected = model.get_latent_representation()
    model.save(tmp_path / "model")
    HVAE.setup_anndata(small)
    for same in (model, HVAE.load(tmp_path / "model", fresh, device="cpu")):
        np.testing.assert_array_equal(same.get_latent_representation(), expected)


def test_misuse_is_named(small):
    with pytest.raises(InputError, match="setup_anndata"):
        HVAE(small)
    HVAE.setup_anndata(small)
    with pytest.raises(InputError, match="Did you mean 'latent_dim'"):
        HVAE(small, latent_dims=5)
    with pytest.raises(InputError, match="not trained"):
        HVAE(small).get_latent_representation()
    small.X = np.log1p(small.X.toarray())
    with pytest.raises(InputError, match="log-transformed"):
        HVAE.setup_anndata(small)


def test_muon_needs_enough_cells(small):
    def differs(adata):
        with_muon, without = (trained(adata, muon_factor=factor) for factor in (1.5, 0))
        return not np.allclose(*(m.get_latent_representation() for m in (with_muon, without)))

    assert differs(simulate_batches(1500, 50)) and not differs(small)
