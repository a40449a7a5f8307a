"""Each of scRefine's options has the effect that its manual states."""

import numpy as np
import pytest

from cellweave import HVAE, SimCLR
from cellweave.methods.cleanup.cleaning import clean
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.supervised import fitting
from cellweave.shell.config import ConfigLoader

PUBLISHED = {
    "hvae": {
        **{"epochs": 50, "latent_dim": 90, "hidden_dim": 128, "n_layers": 1, "batch_size": 255},
        **{"learning_rate": 0.001, "patience": 15, "sampler": "domain", "likelihood": "zinb"},
        **{"kl_weight": 0.001, "kl_weight_max": 0.05, "kl_warmup_epochs": 20, "mmd_weight": 0.1},
        **{"reconstruction_weight": 1, "gene_factor": 50, "temperature": 0.5},
        **{"library_kl": "original", "decoder_covariates": False},
    },
    "cleanup": {"cluster_min": 0.2, "quantil": 0.2, "quantil_max": 0.3},
    "supervised": {
        **{"latent_dim": 1024, "batch_size": 32, "temperature": 0.5, "sample_fraction": 0.1},
        **{"epochs": 100, "run_type": "nn", "test_fraction": 0.1},
    },
}


def trained(model_class, adata, **options):
    model_class.setup_anndata(adata)
    model = model_class(adata, **{"max_steps": 4} | options)
    model.train(device="cpu")
    return model


def widths(network):
    return [len(weights) for weights in network.parameters() if weights.ndim == 2]


@pytest.mark.parametrize("preset", [1, 2])
def test_a_preset_gives_a_run_the_published_values(project, preset):
    given = {"runtime_params": {"preset": preset}, "base_env": "base", "default_run_env": "base"}
    found = ConfigLoader(str(project / "conf"), **given)["parameters"]
    for pipeline, values in PUBLISHED.items():
        assert {name: found[pipeline][name] for name in values} == values


def test_sizes_are_those_of_the_networks(small):
    module = trained(
        HVAE, small, latent_dim=5, hidden_dim=24, n_layers=3, encode_covariates=False
    ).module
    for network in (module.encoder, module.library_encoder, module.decoder):
        assert widths(network) == [24] * 3
    assert widths(module.latent_head) == [2 * 5]
    assert trained(SimCLR, small, latent_dim=5).get_latent_representation().shape == (240, 5)


@pytest.mark.parametrize("is_on", [True, False])
def test_covariates_reach_the_part_that_is_named(small, is_on):
    options = {"encode_covariates": is_on, "decoder_covariates": not is_on, "batch_offsets": False}
    model, swapped = trained(HVAE, small, **options), small.copy()
    swapped.obs["batch"] = small.obs["batch"].to_numpy()[::-1]
    embeddings = (model.get_latent_representation(cells) for cells in (small, swapped))
    assert np.array_equal(*embeddings) != is_on
    decoded = (model.get_normalized_expression(transform_batch=name) for name in model.batches)
    assert np.array_equal(*decoded) == is_on


@pytest.mark.parametrize("is_shared", [True, False])
def test_both_priors_learn_a_base_only_if_it_is_shared(small, is_shared):
    module = trained(HVAE, small, preset=1, shared_base_prior=is_shared).module
    for prior in (module.latent_prior, module.library_prior):
        base = (prior.components().mean - prior.deviation[0]).detach().numpy()
        assert len(base) == small.obs["batch"].nunique()
        np.testing.assert_allclose(base[0], base[1], atol=1e-6)
        assert base.any() == is_shared


def test_the_loss_has_its_weights_and_the_kl_rises_linearly(small):
    weights = {"reconstruction_weight": 3, "mmd_weight": 7, "gene_factor": 0.5}
    warm_up = {"kl_weight": 0.2, "kl_weight_max": 1, "kl_warmup_epochs": 4, "max_steps": 12}
    history = trained(HVAE, small, preset=1, epochs=6, **weights, **warm_up).history
    t = history.rename(columns=lambda name: name.removeprefix("train_"))
    divergence = t["latent_kl"] + t["library_kl"] + 7 * t["prior_mmd"]
    weighted = (t["loss"] - 0.5 * t["markers"]) / 0.1 - 3 * t["reconstruction"] / small.n_vars
    np.testing.assert_allclose(weighted / divergence, [0.2, 0.4, 0.6, 0.8, 1, 1], rtol=1e-3)


@pytest.mark.parametrize("contrastive, outputs", [(True, [40, 40]), (False, [3])])
def test_the_marker_head_is_a_projection_or_one_layer_for_the_given_markers(
    small, tmp_path, contrastive, outputs
):
    (path := tmp_path / "marker_genes.txt").write_text("\n".join(small.var_names[-3:]))
    HVAE.setup_anndata(small, markers=path)
    model = HVAE(small, use_gene_contrastive=contrastive)
    model.train(max_steps=30, device="cpu")
    assert widths(model.module.marker_head) == outputs
    assert model.history["train_markers"].iloc[-1] < model.history["train_markers"].iloc[0]


@pytest.mark.parametrize(
    "model_class, options, steps",
    [
        (HVAE, {"epochs": 3, "batch_size": 60, "validation_fraction": 0}, 12),
        (SimCLR, {"epochs": 3, "batch_size": 60, "class_balance": 0}, 12),
        (SimCLR, {"epochs": 3, "batch_size": 64, "class_balance": 0, "sample_fraction": 0.5}, 6),
    ],
)
def test_an_epoch_covers_the_training_cells(small, model_class, options, steps):
    assert trained(model_class, small, max_steps=None, **options).training_summary["steps"] == steps


def test_simclr_contrasts_labels_at_the_given_temperature(small, monkeypatch):
    seen, loss = set(), fitting.supervised_nt_xent

    def noted(embedding, classes, temperature):
        seen.add((len(classes.unique()), temperature))
        return loss(embedding, classes, temperature)

    monkeypatch.setattr(fitting, "supervised_nt_xent", noted)
    trained(SimCLR, small, temperature=0.07)
    assert seen == {(3, 0.07)}


@pytest.mark.parametrize(
    "option, low, high, measure",
    [
        ("resolution", 0.1, 3, lambda cleaned: len(set(cleaned.clusters))),
        ("n_neighbors", 40, 4, lambda cleaned: len(set(cleaned.clusters))),
        ("radius", 0.3, 3, lambda cleaned: -cleaned.confidence.mean()),
        ("cluster_min", 0.2, 0.95, lambda cleaned: -cleaned.kept.sum()),
        ("quantil", 0.05, 0.5, lambda cleaned: -cleaned.kept.sum()),
        ("quantil_max", 0.3, 1, lambda cleaned: -cleaned.kept.sum()),
    ],
)
def test_cleanup_options_act_in_their_direction(option, low, high, measure):
    points = np.random.default_rng(0).normal(size=(100, 2))
    usual = {"radius": 0.8, "quantil_max": 1}
    less, more = (clean(points, CleanupParams(**usual | {option: v}), 0) for v in (low, high))
    assert measure(less) < measure(more)
