"""The loss of one minibatch."""

from typing import TYPE_CHECKING

import torch

from cellweave.methods.splicing.joint_module import JointModule, Views
from cellweave.methods.splicing.likelihoods import log_likelihood
from cellweave.methods.splicing.module import Covariates, SplicingModule
from cellweave.methods.splicing.pairs import Pairs
from cellweave.nn.mixture import Gaussian
from cellweave.nn.mmd import rbf_kernel, squared_mmd
from cellweave.training.objective import Terms

if TYPE_CHECKING:
    from cellweave.methods.splicing.params import EDDISPLICEParams


# Offsets are held less than loadings, or batch effects would move into z.
_OFFSET_RIDGE = 0.1
_BRIDGE_RIDGE = 2.0


def loss_terms(
    module: SplicingModule,
    pairs: Pairs,
    covariates: Covariates,
    params: "EDDISPLICEParams",
    annealed: float | torch.Tensor,
    n_cells: int,
) -> Terms:
    """Each term is per cell. The ridge is a prior on the decoder, shared by all ``n_cells``."""
    hidden_share, terms = params.hidden_share if module.training else 0, {}
    if isinstance(module, JointModule):
        posterior = module.combine(views := module.views(pairs, covariates, hidden_share))
        terms["modality_penalty"] = _penalty(module.params.modality_penalty, views, posterior)
    else:
        posterior = module.encode(pairs, covariates, hidden_share)
    logits = module.logits_at(pairs, z := module.latent(posterior.sample()), covariates)
    likelihood = log_likelihood(params.splice_likelihood, pairs, logits, module.concentrations)
    reconstruction, zero = -likelihood / pairs.n_cells, torch.zeros_like(posterior.mean)
    if isinstance(module, JointModule):
        reconstruction = reconstruction - module.gene_log_likelihood(z, covariates).mean()
    latent_kl = posterior.kl(Gaussian(zero, zero)).sum(1).mean()
    squares = module.loadings.square().sum() + _OFFSET_RIDGE * module.offsets.square().sum()
    terms["ridge"] = params.ridge * squares / (2 * n_cells)
    if isinstance(module, JointModule):
        terms["ridge"] = terms["ridge"] + _BRIDGE_RIDGE * module.bridges.square().sum() / (
            2 * n_cells
        )
    loss = sum(terms.values(), reconstruction + annealed * params.kl_weight * latent_kl)
    return {"reconstruction": reconstruction, "latent_kl": latent_kl, **terms, "loss": loss}


def _penalty(kind: str | None, views: Views, joint: Gaussian) -> torch.Tensor:
    """Between the two posteriors of the cells that have both modalities."""
    genes, splicing, is_paired = views.genes, views.splicing, views.present.prod(0)
    if kind == "MMD":
        kernel, none = rbf_kernel(torch.cat([genes.mean, splicing.mean])), 0 * is_paired
        return squared_mmd(kernel, torch.cat([is_paired, none]), torch.cat([none, is_paired])).sum()
    if kind == "Jeffreys":
        gaps = genes.kl(splicing) + splicing.kl(genes)
    else:
        # Each learns from the joint posterior, so the weaker modality cannot blur the stronger.
        teacher = Gaussian(*(value.detach() for value in joint))
        gaps = (teacher.kl(genes) + teacher.kl(splicing)) * (kind == "teacher")
    return (gaps * is_paired).sum(1).mean()
