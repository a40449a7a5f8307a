"""Each loss term against the published formula, written out independently."""

import numpy as np
import pytest
import torch
from scipy import sparse, special
from torch import distributions as dist

from cellweave.methods.hvae.markers import MarkerLoss
from cellweave.methods.hvae.module import HVAEModule
from cellweave.methods.hvae.objective import HVAEObjective, library_kl, shared_overlap
from cellweave.methods.hvae.params import HVAEParams, preset_values
from cellweave.nn.mixture import Gaussian, GaussianMixture

BATCHES = np.arange(12) % 3
COUNTS = np.random.default_rng(0).poisson(2, (12, 9)).astype(np.float32)
CELLS, MARKERS = np.arange(12), np.arange(4)


def params_of(preset=None, **options):
    return HVAEParams.parse(preset_values(preset) | options)


def marker_loss(params, counts=COUNTS, batches=BATCHES):
    return MarkerLoss(sparse.csr_matrix(counts), MARKERS, batches, params)


def marker_term(loss, output, batches=BATCHES):
    return loss(output, torch.from_numpy(loss.targets(CELLS)), torch.from_numpy(batches)).item()


def terms(loss, annealed=1):
    return loss.staged(lambda step: (annealed, 1))(CELLS, 0)


def objective(params):
    torch.manual_seed(0)
    module = HVAEModule(9, 3, 4, params)
    module.start_from_data(sparse.csr_matrix(COUNTS), BATCHES)
    return HVAEObjective(module, sparse.csr_matrix(COUNTS), BATCHES, MARKERS, params)


@pytest.mark.parametrize("n_batches", [1, 3])
@pytest.mark.parametrize("mode", ["original", "marginalized", "batch"])
def test_library_kl(mode, n_batches):
    torch.manual_seed(0)
    prior = GaussianMixture(n_batches, 1, shared_base=True)
    for weights in prior.parameters():
        weights.data.normal_()
    mean, log_variance, logits = torch.randn(3, 5, n_batches)
    batches = torch.arange(5) % n_batches
    prior_mean, prior_log_variance = (value.ravel() for value in prior.components())
    each = dist.kl_divergence(
        dist.Normal(mean, log_variance.exp().sqrt()),
        dist.Normal(prior_mean, prior_log_variance.exp().sqrt()),
    )
    categorical = dist.kl_divergence(
        dist.Categorical(logits=logits), dist.Categorical(logits=prior.logits[0])
    )
    expected = {
        "original": each.sum(1) + categorical,
        "marginalized": (logits.softmax(1) * each).sum(1) + categorical,
        "batch": each[range(5), batches],
    }
    design = torch.eye(n_batches)[batches]
    actual = library_kl(mode, Gaussian(mean, log_variance), logits.log_softmax(1), prior, design)
    torch.testing.assert_close(actual, expected[mode])


@pytest.mark.parametrize("cross_batch", [False, True])
def test_published_contrastive_head_marker_by_marker(cross_batch):
    projection = np.random.default_rng(1).normal(size=(12, 5)).astype(np.float32)
    unit = projection / np.linalg.norm(projection, axis=1, keepdims=True)
    expected = 0
    for y in np.log1p(COUNTS[:, MARKERS]).T:
        for i in CELLS:
            others = BATCHES[i] != BATCHES if cross_batch else i != CELLS
            weights = np.exp(-np.abs(y[i] - y[others]) / y.std(ddof=1))
            log_odds = special.log_softmax(unit[others] @ unit[i] / 0.5)
            expected -= weights @ log_odds / weights.sum() / (4 * 12)
    loss = marker_loss(params_of(1, gene_contrastive_cross_batch_only=cross_batch))
    assert marker_term(loss, torch.tensor(projection)) == pytest.approx(expected, rel=1e-5)


def test_cross_batch_pairs_fall_back_to_all_pairs_in_one_batch():
    loss = marker_loss(params_of(gene_contrastive_cross_batch_only=True), batches=BATCHES * 0)
    assert marker_term(loss, torch.eye(12), BATCHES * 0) == pytest.approx(np.log(11), rel=1e-5)


def test_published_bins_span_each_batch():
    targets = marker_loss(params_of(2)).targets(CELLS)
    for batch in range(3):
        for y, actual in zip(
            np.log1p(COUNTS[batch == BATCHES][:, MARKERS]).T,
            targets[batch == BATCHES].T,
            strict=True,
        ):
            edges = np.linspace(y.min(), y.max(), 11)[1:-1]
            expected = np.digitize(y + 1e-6, edges) / 10 if np.ptp(y) else 0
            np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("contrastive", [True, False])
def test_default_marker_targets_ignore_depth(contrastive):
    params = params_of(use_gene_contrastive=contrastive)
    deeper = COUNTS * 2 ** (CELLS % 4)[:, None].astype(np.float32)
    expected = marker_loss(params).targets(CELLS)
    np.testing.assert_allclose(marker_loss(params, deeper).targets(CELLS), expected, atol=1e-5)


def test_a_stray_count_does_not_reach_the_top_default_bin():
    counts = np.full((12, 9), 1000, np.float32)
    counts[BATCHES == 0, 0] = [1, 0, 0, 0]
    targets = marker_loss(params_of(use_gene_contrastive=False), counts).targets(CELLS)
    assert targets[0, 0] < 0.2 < targets[1, 0]


@pytest.mark.parametrize("annealed, kl_weight", [(0, 0.001), (0.5, 0.0255), (1, 0.05)])
def test_presets_keep_the_published_scaling(annealed, kl_weight):
    t = terms(objective(params_of(2)), annealed)
    divergence = t["latent_kl"] + t["library_kl"] + 0.1 * t["prior_mmd"]
    expected = 0.1 * (t["reconstruction"] / 9 + kl_weight * divergence) + 50 * t["markers"]
    torch.testing.assert_close(t["loss"], expected)


@pytest.mark.parametrize(
    "term, reached",
    [
        ("prior_mmd", ["encoder.affine.0.weight", "latent_prior.deviation"]),
        ("batch_mmd", ["encoder.affine.0.weight"]),
        ("markers", ["encoder.affine.0.weight"]),
        ("latent_kl", ["latent_prior.base", "latent_prior.logits"]),
        ("library_kl", ["library_prior.deviation", "latent_head.weight"]),
    ],
)
def test_each_term_has_gradients(term, reached):
    loss = objective(params_of(mmd_weight=1))
    terms(loss)[term].backward()
    for name in reached:
        assert loss.module.get_parameter(name).grad.abs().sum() > 0


def test_every_batch_embedding_learns():
    loss = objective(params_of(1))
    terms(loss)["loss"].backward()
    assert (loss.module.batch_embedding.grad.abs().sum(1) > 0).all()


def test_overlap_evens_out_composition_and_spares_a_lone_state():
    composition = torch.tensor([[0.2, 0.3, 0.5], [0.6, 0.4, 0.0]])
    own, others = shared_overlap(composition, torch.tensor([0.3, 0.7]))[:, :, 0]
    # Neither side keeps more than 1.25 times the smaller share.
    np.testing.assert_allclose(own * composition[0], [0.2, 0.3, 0], atol=1e-4)
    np.testing.assert_allclose(others * composition[1], [0.25, 0.375, 0], atol=1e-4)
