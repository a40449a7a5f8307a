"""The splicing model written plainly, on dense cells × junctions tables. The tests' reference."""

import torch
from torch import Tensor, lgamma
from torch.nn.functional import normalize

from cellweave.methods.splicing.module import SplicingModule


def dense_loss(module: SplicingModule, k: Tensor, n_cells: int) -> Tensor:
    """The Dirichlet-multinomial loss, with mean pooling, no covariates and nothing hidden."""
    params, events, population = module.params, module.events, module.population

    def by_event(values: Tensor) -> Tensor:
        return values.new_zeros(len(values), int(events[-1]) + 1).index_add(1, events, values)

    totals = by_event(k)
    n = totals[:, events]
    weights, change = (
        n / (n + params.half_weight_reads).clamp(min=1),
        k / n.clamp(min=1) - population,
    )
    codes = normalize(module.codes) * params.code_dim**0.5

    def h(change: Tensor) -> Tensor:
        inputs = torch.cat([change[..., None], change[..., None] * codes], -1)
        return module.h(inputs) - module.h(torch.zeros(inputs.shape[-1]))

    if params.encoder == "pairs":
        pooled = (weights[..., None] * h(change)).sum(1)
    else:
        pooled = (weights * (-change).relu() / population) @ h(-population)
        pooled = pooled + (weights * change.relu() / (1 - population)) @ h(1 - population)
    mean, log_variance = module.encoder(
        10 * pooled / weights.sum(1, keepdim=True).clamp(min=1)
    ).chunk(2, -1)
    profiles = weights * change / (population * (1 - population) + 0.01) ** 0.25
    mean = mean + profiles / (1 + profiles.square().sum(1, keepdim=True)).sqrt() @ module.axes
    posterior = torch.distributions.Normal(mean, ((log_variance - 3) / 2).exp())

    odds = (posterior.rsample() @ module.loadings.T + module.intercepts).exp()
    c = module.log_concentration.exp()
    alpha = (c / by_event(odds))[:, events] * odds
    likelihood = (lgamma(k + alpha) - lgamma(alpha) - lgamma(k + 1)).sum()
    likelihood = likelihood + (lgamma(c) - lgamma(totals + c) + lgamma(totals + 1)).sum()
    kl = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
    ridge = params.ridge * module.loadings.square().sum() / (2 * n_cells)
    return (params.kl_weight * kl - likelihood) / len(k) + ridge
