import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.special import expit, softmax

from benchmarks.dense_splicing import dense_loss
from cellweave.methods.splicing.likelihoods import log_likelihood
from cellweave.methods.splicing.module import Covariates, SplicingModule
from cellweave.methods.splicing.objective import loss_terms
from cellweave.methods.splicing.pairs import Pairs
from cellweave.methods.splicing.params import EDDISPLICEParams
from cellweave.training.schedule import Plateau

EVENTS = np.repeat(np.arange(5), [2, 3, 1, 4, 2])
CPU = torch.device("cpu")


def reads(seed):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.lognormal(0, 1.5, (9, 12))) * (rng.random((9, 5)) < 0.6)[:, EVENTS]


@pytest.mark.parametrize("kind", ["binomial", "beta_binomial", "dirichlet_multinomial"])
@given(st.integers(0, 1000))
def test_likelihoods_are_scipys(kind, seed):
    rng, k, expected = np.random.default_rng(seed), reads(seed), 0
    logits, concentrations = rng.normal(0, 2, k.shape), rng.lognormal(1, 1, 5)
    for event, c in enumerate(concentrations):
        for own, logit in zip(k[:, event == EVENTS], logits[:, event == EVENTS], strict=True):
            n, p = own.sum(), expit(logit)
            expected += np.sum(
                {
                    "binomial": stats.binom(n, p),
                    "beta_binomial": stats.betabinom(n, c * p, c * (1 - p)),
                    "dirichlet_multinomial": n
                    and stats.dirichlet_multinomial(c * softmax(logit), n),
                }[kind].logpmf(own)
                if n
                else 0
            )
    pairs = Pairs.of(sparse.csr_matrix(k), EVENTS, CPU)
    at_pairs = torch.tensor(logits).float()[pairs.cells, pairs.junctions]
    found = log_likelihood(kind, pairs, at_pairs, torch.tensor(concentrations).float())
    assert found.item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"encoder": "pairs"}, {"encoder": "pairs", "max_nobs": 7}], ids=str
)
def test_the_loss_and_its_gradients_are_those_of_dense_tables(options):
    torch.manual_seed(0)
    params, k = EDDISPLICEParams(**options), reads(0)
    module = SplicingModule(torch.from_numpy(EVENTS), 0, 0, params).eval()
    module.population.uniform_(0.1, 0.9)
    for values in (module.axes, module.loadings, *module.encoder.parameters()):
        values.data += 0.1 * torch.randn_like(values)
    batch = Pairs.of(sparse.csr_matrix(k), EVENTS, CPU), Covariates(*torch.zeros(2, 9, 0))
    weights, results = [w for name, w in module.named_parameters() if name != "offsets"], []
    for loss in (
        lambda: loss_terms(module, *batch, params, 1, 50)["loss"],
        lambda: dense_loss(module, torch.tensor(k).float(), 50),
    ):
        torch.manual_seed(1)
        results.append((value := loss(), *torch.autograd.grad(value, weights)))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_the_plateau_schedule_is_torchs():
    optimiser = torch.optim.SGD([torch.zeros(1)], 1.0)
    options = {"factor": 0.6, "patience": 2, "threshold": 0.1}
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, threshold_mode="abs", min_lr=0.05, **options
    )
    ours = Plateau(**options, least=0.05)
    for loss in np.random.default_rng(0).normal(size=60) + np.linspace(3, 0, 60):
        theirs.step(loss)
        ours.see(loss)
        assert ours.scale == pytest.approx(optimiser.param_groups[0]["lr"])
    assert ours.scale < 0.3
