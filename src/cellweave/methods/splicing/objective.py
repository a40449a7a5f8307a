"""The loss of one minibatch."""

from typing import TYPE_CHECKING

import torch

from cellweave.methods.splicing.likelihoods import log_likelihood
from cellweave.methods.splicing.module import Covariates, SplicingModule
from cellweave.methods.splicing.pairs import Pairs
from cellweave.nn.mixture import Gaussian
from cellweave.training.objective import Terms

if TYPE_CHECKING:
    from cellweave.methods.splicing.params import EDDISPLICEParams


# Offsets are held less than loadings, or batch effects would move into z.
_OFFSET_RIDGE = 0.02


def loss_terms(
    module: SplicingModule,
    pairs: Pairs,
    covariates: Covariates,
    params: "EDDISPLICEParams",
    annealed: float | torch.Tensor,
    n_cells: int,
) -> Terms:
    """Each term is per cell. The ridge is a prior on the decoder, shared by all ``n_cells``."""
    posterior = module.encode(pairs, covariates, params.hidden_share if module.training else 0)
    logits = module.logits_at(pairs, module.latent(posterior.sample()), covariates)
    likelihood = log_likelihood(params.splice_likelihood, pairs, logits, module.concentrations)
    reconstruction, zero = -likelihood / pairs.n_cells, torch.zeros_like(posterior.mean)
    latent_kl = posterior.kl(Gaussian(zero, zero)).sum(1).mean()
    squares = module.loadings.square().sum() + _OFFSET_RIDGE * module.offsets.square().sum()
    ridge = params.ridge * squares / (2 * n_cells)
    loss = reconstruction + annealed * params.kl_weight * latent_kl + ridge
    return {"reconstruction": reconstruction, "latent_kl": latent_kl, "ridge": ridge, "loss": loss}
