import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel as sklearn_rbf
from torch import distributions as dist

from cellweave.nn.mixture import Gaussian, GaussianMixture
from cellweave.nn.mmd import rbf_kernel, squared_mmd


def normal(gaussian):
    return dist.Independent(dist.Normal(gaussian.mean, (gaussian.log_variance / 2).exp()), 1)


def random_mixture(shared):
    prior = GaussianMixture(3, 2, shared_base=shared, n_weight_sets=2)
    for weights in prior.parameters():
        weights.data.normal_()
    return prior


@given(st.integers(0, 10_000), st.booleans())
def test_mixture_kl_is_the_tightest_responsibility_bound(seed, shared):
    torch.manual_seed(seed)
    prior, posterior = random_mixture(shared), Gaussian(torch.randn(4, 2), torch.randn(4, 2))
    groups = torch.tensor([0, 1, 1, 0])
    each = dist.kl_divergence(
        normal(Gaussian(*(v[:, None] for v in posterior))), normal(prior.components())
    )

    def bound(responsibilities):
        weights = dist.Categorical(logits=prior.logits[groups])
        categorical = dist.kl_divergence(dist.Categorical(responsibilities), weights)
        return (responsibilities * each).sum(1) + categorical

    kl, responsibilities = prior.kl(posterior, groups)
    torch.testing.assert_close(kl, bound(responsibilities), atol=1e-3, rtol=1e-4)
    assert (kl <= bound(torch.randn(4, 3).softmax(1)) + 1e-4).all()


def test_mixture_samples_have_its_moments():
    torch.manual_seed(0)
    prior = random_mixture(shared=True)
    reference = dist.MixtureSameFamily(
        dist.Categorical(logits=prior.logits[1]), normal(prior.components())
    )
    draws = prior.sample(torch.ones(100_000, dtype=torch.long))
    torch.testing.assert_close(draws.mean(0), reference.mean, atol=0.05, rtol=0)
    torch.testing.assert_close(draws.var(0), reference.variance, atol=0, rtol=0.05)


@pytest.mark.parametrize("shared", [True, False])
def test_only_a_shared_base_lets_one_component_move_the_others(shared):
    prior = GaussianMixture(3, 2, shared_base=shared)
    before = prior.components().mean.detach().clone()
    prior.components().mean[0].sum().backward()
    torch.optim.SGD(prior.parameters(), lr=1).step()
    assert torch.equal(prior.components().mean[1:], before[1:]) != shared


@given(st.integers(0, 10_000), st.integers(2, 9), st.integers(2, 9))
def test_mmd_is_the_unbiased_estimator(seed, n, m):
    points = np.random.default_rng(seed).normal(size=(n + m, 3))
    kernel = sum(sklearn_rbf(points, gamma=1 / (2 * h**2)) for h in (0.5, 2))
    np.fill_diagonal(kernel, 0)
    expected = (
        kernel[:n, :n].sum() / (n * (n - 1))
        + kernel[n:, n:].sum() / (m * (m - 1))
        - 2 * kernel[:n, n:].mean()
    )
    first = (torch.arange(n + m) < n)[:, None].double()
    actual = squared_mmd(rbf_kernel(torch.tensor(points), (0.5, 2)), first, 1 - first)
    assert actual.item() == pytest.approx(expected, abs=1e-9)


def test_mmd_of_a_set_too_small_to_estimate_is_zero():
    first = torch.tensor([[1.0, 0], [0, 0], [0, 0], [0, 0]])
    assert squared_mmd(rbf_kernel(torch.eye(4)), first, 1 - first).tolist() == [0, 0]
