import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

from cellweave.nn.likelihoods import negative_binomial_log_likelihood
from cellweave.nn.sparse import SparseCounts


def entries(x):
    return SparseCounts.of(sparse.csr_matrix(x, dtype=np.float32), torch.device("cpu"))


@given(st.integers(0, 10_000), st.booleans(), st.booleans(), st.floats(0.01, 300))
def test_matches_scipy(seed, inflated, per_cell, level):
    rng = np.random.default_rng(seed)
    x = rng.poisson(level * rng.random((5, 7)) ** 3)
    mean = rng.lognormal(np.log(level), 1, x.shape)
    shape, gate = rng.lognormal(0, 1, (2, *(x.shape if per_cell else x.shape[1:])))
    gate = np.log(gate)
    expected = stats.nbinom.logpmf(x, shape, shape / (shape + mean))
    if inflated:
        extra = np.where(x == 0, special.log_expit(gate), -np.inf)
        expected = np.logaddexp(extra, special.log_expit(-gate) + expected)

    log_mean, log_shape = torch.tensor(np.log(mean)), torch.tensor(np.log(shape))
    actual = negative_binomial_log_likelihood(
        entries(x), log_mean, log_shape, torch.tensor(gate) if inflated else None
    )
    assert actual.item() == pytest.approx(expected.sum(), rel=1e-4, abs=1e-3)


def test_the_likeliest_mean_is_the_sample_mean():
    x = np.array([[4], [10], [16]])
    log_mean = torch.full((3, 1), np.log(10.0), requires_grad=True)
    negative_binomial_log_likelihood(entries(x), log_mean, torch.tensor([0.7])).backward()
    assert log_mean.grad.sum().item() == pytest.approx(0, abs=1e-5)


def test_the_gate_learns_however_far_closed_it_is():
    gate = torch.tensor([-12.0], requires_grad=True)
    x = np.array([[0], [0], [30]])
    negative_binomial_log_likelihood(
        entries(x), torch.full((3, 1), 3.0), torch.ones(1), gate
    ).backward()
    assert gate.grad.item() > 0
