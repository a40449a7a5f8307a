"""The loss of one minibatch."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.distributions import Dirichlet, kl_divergence

from cellweave.methods.velocity.module import VELOVIModule
from cellweave.training.objective import Terms

if TYPE_CHECKING:
    from cellweave.methods.velocity.params import VELOVIParams


def loss_terms(
    module: VELOVIModule,
    moments: Tensor,
    flow: Tensor | None,
    kl_weight: float | Tensor,
    params: "VELOVIParams",
) -> Terms:
    """``flow`` is a rough velocity, with unit spread in each gene, that genes should agree with."""
    posterior = module.encode(moments)
    decoded = module.decode(posterior.sample())
    mean, log_variance = posterior
    latent_kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1).mean() / 2
    terms, weights = {"latent_kl": latent_kl}, None
    if params.is_published:
        # MPS has no Dirichlet sampler.
        concentration = decoded.concentration.mT.to("cpu" if moments.is_mps else moments.device)
        states = Dirichlet(concentration, validate_args=False)
        even = concentration.new_full((4,), params.dirichlet_concentration)
        prior = Dirichlet(even, validate_args=False)
        weights = states.rsample().mT.to(moments.device)
        terms["state_kl"] = kl_divergence(states, prior).sum(-1).mean().to(moments.device)
    terms["reconstruction"] = -decoded.log_likelihood(moments, weights).sum(-1).mean()
    terms["switch"] = (torch.stack(decoded.at_switch) - module.peak).square().sum()
    if flow is not None:
        velocity = decoded.velocity()
        size = (velocity.square().mean(0) + 1e-8).sqrt()
        terms["flow"] = (velocity / size - flow).square().sum(-1).mean()
    factors: dict[str, float | Tensor] = {
        "latent_kl": kl_weight,
        "switch": params.penalty_scale * (1 - kl_weight),
        "flow": params.flow_weight,
    }
    loss = torch.stack([factors.get(name, 1) * term for name, term in terms.items()]).sum()
    return terms | {"loss": loss}
