import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from torch import distributions as d

from cellweave.methods.velocity.kinetics import Abundance, Rates
from cellweave.methods.velocity.module import VELOVIModule
from cellweave.methods.velocity.objective import loss_terms
from cellweave.methods.velocity.params import VELOVIParams

TIMES = np.linspace(0, 20, 21)
rate = st.floats(0.05, 10)


def solved(alpha_at, beta, gamma, start, times=TIMES):
    def change(t, y):
        return alpha_at(t) - beta * y[0], beta * y[0] - gamma * y[1]

    return solve_ivp(change, (0, times[-1]), start, "LSODA", times, rtol=1e-9, atol=1e-11).y


def tensors(*values):
    return [torch.tensor(value, dtype=torch.float32) for value in values]


def assert_near(found, expected, share=2e-4):
    np.testing.assert_allclose(torch.stack(found), expected, atol=share * np.abs(expected).max())


@given(rate, rate, rate)
@example(1.0, 0.7, 0.7)
@example(1.0, 0.7, 0.7 + 1e-6)
@example(1.0, 0.7, 0.7 - 1e-4)
@example(1.0, 50.0, 0.05)
def test_both_phases_solve_the_equations(alpha, beta, gamma):
    rates, t = Rates(*tensors(alpha, beta, gamma)), torch.tensor(TIMES).float()
    assert_near(rates.induction(t), solved(lambda _: alpha, beta, gamma, [0, 0]))
    falling = rates.repression(Abundance(*tensors(0.8, 0.5)), t)
    assert_near(falling, solved(lambda _: 0, beta, gamma, [0.8, 0.5]))


@given(rate, rate, rate, rate, rate)
@example(0.2, 0.7, 0.7, 1.0, 0.7)
@example(0.2, 0.7, 0.3, 1.0, 0.7)
@example(0.2, 0.7, 0.3, 1.0, 0.3)
@example(0.2, 0.7, 0.702, 1.0, 0.704)
def test_changing_transcription_solves_the_equations(alpha, beta, gamma, alpha_1, speed):
    def alpha_at(t):
        return alpha_1 - (alpha_1 - alpha) * np.exp(-speed * t)

    rates = Rates(*tensors(alpha, beta, gamma, alpha_1, speed))
    found = rates.induction(torch.tensor(TIMES).float())
    assert_near(found, solved(alpha_at, beta, gamma, [0, 0]), 1e-3)


def test_gradients_are_right_at_equal_rates():
    beta, gamma = (torch.tensor(0.7, requires_grad=True) for _ in range(2))
    Rates(torch.tensor(1.0), beta, gamma).induction(torch.tensor(3.0)).s.backward()

    def level(beta, gamma):
        return solved(lambda _: 1, beta, gamma, [0, 0], [3.0])[1, 0]

    expected = [
        (level(0.701, 0.7) - level(0.699, 0.7)) / 0.002,
        (level(0.7, 0.701) - level(0.7, 0.699)) / 0.002,
    ]
    np.testing.assert_allclose([beta.grad, gamma.grad], expected, rtol=0.02)


def textbook_means(module, z):
    """Cells by genes by layers by states, from the published formulas in float64."""
    alpha, beta, gamma = (values.double() for values in module.rates[:3])
    rho, tau = module.progress(z).sigmoid().double().chunk(2, -1)
    switch = module.switch_time.double()

    def rising(t):
        u = alpha / beta * (1 - (-beta * t).exp())
        gap = ((-gamma * t).exp() - (-beta * t).exp()) / (gamma - beta)
        return u, alpha / gamma * (1 - (-gamma * t).exp()) + alpha * gap

    (u0, s0), t = rising(switch), tau * (20 - switch)
    gap = ((-gamma * t).exp() - (-beta * t).exp()) / (gamma - beta)
    falling = u0 * (-beta * t).exp(), s0 * (-gamma * t).exp() - beta * u0 * gap
    states = zip(rising(rho * switch), (alpha / beta, alpha / gamma), falling, strict=True)
    planes = [torch.stack(torch.broadcast_tensors(*s, torch.zeros_like(t)), -1) for s in states]
    return torch.stack(planes, -2).float(), torch.stack([u0, s0]).float()


@pytest.mark.parametrize("formulation", ["published", "cellweave"])
def test_the_loss_is_that_of_torch_distributions(formulation):
    torch.manual_seed(0)
    params = VELOVIParams(formulation=formulation, flow_weight=0.7)
    module, moments, flow = VELOVIModule(7, params), torch.rand(20, 2, 7), torch.randn(20, 7)
    module.start_from_data(moments, None)
    for weights in module.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    torch.manual_seed(1)
    found = loss_terms(module, moments, flow, 0.3, params)["loss"]

    torch.manual_seed(1)
    mean, log_variance = module.encode(moments)
    posterior = d.Normal(mean, (log_variance / 2).exp())
    z = posterior.rsample()
    means, at_switch = textbook_means(module, z)
    normals = d.Normal(means, module.noise.T[..., None] * torch.tensor([1, 1, 1, 0.1]))
    logits, observed = module.states(z).view(20, 4, 7).mT, moments.mT
    expected = 0.3 * d.kl_divergence(posterior, d.Normal(0, 1)).sum(-1)
    if formulation == "published":
        states = d.Dirichlet(torch.nn.functional.softplus(logits) + 1e-6)
        drawn = d.Categorical(states.rsample()[:, :, None].expand(-1, -1, 2, -1))
        expected -= d.MixtureSameFamily(drawn, normals).log_prob(observed).sum((1, 2))
        expected += d.kl_divergence(states, d.Dirichlet(torch.full((4,), 0.25))).sum(-1)
        weights = states.mean
    else:
        pairs = d.Independent(d.Normal(normals.loc.mT, normals.scale.mT), 1)
        weights = logits.softmax(-1)
        expected -= d.MixtureSameFamily(d.Categorical(weights), pairs).log_prob(observed).sum(1)
    beta, gamma = (values[:, None] for values in module.rates[1:3])
    velocity = (weights * (beta * means[:, :, 0] - gamma * means[:, :, 1])).sum(-1)
    expected += 0.7 * (velocity / velocity.square().mean(0).sqrt() - flow).square().sum(-1)
    expected = expected.mean() + 0.2 * 0.7 * (at_switch - module.peak).square().sum()
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)
