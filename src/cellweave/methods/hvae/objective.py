"""The HVAE's loss on a minibatch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import entr
from torch import Tensor

from cellweave.methods.hvae.markers import MarkerLoss
from cellweave.methods.hvae.module import HVAEModule
from cellweave.methods.hvae.sharing import SHARE_TOLERANCE, MMDWeights
from cellweave.nn.likelihoods import negative_binomial_log_likelihood
from cellweave.nn.mixture import Gaussian, GaussianMixture
from cellweave.nn.mmd import rbf_kernel, squared_mmd
from cellweave.nn.sparse import SparseCounts
from cellweave.training.objective import StagedObjective, Terms

if TYPE_CHECKING:
    from cellweave.methods.hvae.params import HVAEParams

PUBLISHED_BANDWIDTHS = (0.5, 1, 2, 4, 8)
PUBLISHED_SCALE = 0.1
_MOST_BITS = 3


class HVAEObjective:
    def __init__(
        self,
        module: HVAEModule,
        counts: sparse.csr_matrix,
        batches: np.ndarray,
        markers: np.ndarray,
        params: "HVAEParams",
        mmd_weights: MMDWeights | None = None,
    ) -> None:
        """Without ``mmd_weights``, batches are taken to share what the prior's components say."""
        self.module = module
        self.counts = counts
        self.batches = batches
        self.params = params
        self.kl_weight_max = params.kl_weight_max
        # More batches each put fewer cells in a minibatch, and need a stronger pull.
        bits = float(entr(np.bincount(batches) / len(batches)).sum() / np.log(2))
        self.batch_mmd_weight = params.batch_mmd_weight * min(bits, _MOST_BITS)
        self.mmd_weights = mmd_weights
        if mmd_weights is not None:
            self._weights = torch.from_numpy(mmd_weights.weights).to(module.device)
            self._strengths = torch.from_numpy(mmd_weights.strengths).to(module.device)
            # The strengths already count the bits.
            self.batch_mmd_weight = params.batch_mmd_weight * _MOST_BITS / max(bits, _MOST_BITS)
        use_markers = len(markers) and params.gene_factor
        self.marker_loss = MarkerLoss(counts, markers, batches, params) if use_markers else None

    def staged(
        self,
        factors: Callable[[int], tuple[float, float]],
        prepare: Callable[[int], None] = lambda step: None,
    ) -> StagedObjective:
        """``factors`` gives a step's ``annealed`` and ``mmd_factor``."""
        device, n_cells = self.module.device, len(self.batches)
        return StagedObjective(device, n_cells, self.read, self.terms, factors, prepare)

    def read(self, cells: np.ndarray) -> tuple[Any, ...]:
        targets = self.marker_loss.targets(cells) if self.marker_loss else np.empty((len(cells), 0))
        leaders = cells if self.mmd_weights is None else self.mmd_weights.leaders[cells]
        targets = targets.astype(np.float32, copy=False)
        return self.counts[cells], self.batches[cells], targets, leaders

    def terms(
        self,
        counts: SparseCounts,
        batches: Tensor,
        marker_targets: Tensor,
        leaders: Tensor,
        annealed: float | Tensor,
        mmd_factor: float | Tensor,
    ) -> Terms:
        """The terms, each a mean over cells.

        ``annealed`` runs from 0 to 1 during the KL's warm-up; ``mmd_factor`` scales the batch MMD.
        """
        module, params = self.module, self.params
        design = module.design(batches)

        latent = module.encode(counts, batches)
        library, log_weights = module.encode_library(latent.mean, counts, batches)
        log_library = (design * (library.sample() + module.library_baseline)).sum(1, keepdim=True)
        decoded = module.decode(latent.sample(), design)
        log_likelihood = negative_binomial_log_likelihood(
            counts, decoded.log_profile + log_library, decoded.log_shape, decoded.gate_logit
        )
        latent_kl, responsibilities = module.latent_prior.kl(latent, batches)

        terms = {
            "reconstruction": -log_likelihood / len(batches),
            "latent_kl": latent_kl.mean(),
            "library_kl": library_kl(
                params.library_kl, library, log_weights, module.library_prior, design
            ).mean(),
        }
        # An MMD on a few held-out cells is too noisy to choose weights by, so checks leave it out.
        if params.mmd_weight and module.training:
            bandwidths = PUBLISHED_BANDWIDTHS if params.is_published else None
            draws = latent.sample(), module.latent_prior.sample(batches)
            terms["prior_mmd"] = prior_mmd(*draws, bandwidths)
        if self.batch_mmd_weight and module.training:
            terms["batch_mmd"] = (
                self.batch_term(latent.mean, design, responsibilities)
                if self.mmd_weights is None
                else self.shared_term(latent.mean, leaders)
            )
        if self.marker_loss is not None and module.marker_head is not None:
            output = module.marker_head(latent.mean)
            terms["markers"] = self.marker_loss(output, marker_targets, batches)
        return terms | {"loss": self._total(terms, annealed, mmd_factor)}

    def shared_term(self, latent: Tensor, leaders: Tensor) -> Tensor:
        weights = self._weights.index_select(0, leaders)
        return squared_mmd(rbf_kernel(latent), weights.relu(), (-weights).relu()) @ self._strengths

    def batch_term(self, latent: Tensor, design: Tensor, responsibilities: Tensor) -> Tensor:
        composition = self.module.latent_prior.logits.detach().softmax(1)
        overlap = shared_overlap(composition, self.module.batch_shares)
        return batch_mmd(latent, design, responsibilities @ overlap)

    def _total(self, terms: Terms, annealed: float | Tensor, mmd_factor: float | Tensor) -> Tensor:
        module, params = self.module, self.params
        kl_weight = (1 - annealed) * params.kl_weight + annealed * self.kl_weight_max
        reconstruction = params.reconstruction_weight * terms["reconstruction"]
        divergence = terms["latent_kl"] + terms["library_kl"]
        divergence = divergence + params.mmd_weight * terms.get("prior_mmd", 0)
        if params.is_published:
            loss = PUBLISHED_SCALE * (
                reconstruction / self.counts.shape[1] + kl_weight * divergence
            )
        else:
            penalty = module.latent_prior.deviation_penalty()
            penalty = penalty + module.library_prior.deviation_penalty()
            loss = reconstruction + kl_weight * (divergence + penalty / len(self.batches))
        loss = loss + mmd_factor * self.batch_mmd_weight * terms.get("batch_mmd", 0)
        return loss + params.gene_factor * terms.get("markers", 0)


def library_kl(
    mode: str, posterior: Gaussian, log_weights: Tensor, prior: GaussianMixture, design: Tensor
) -> Tensor:
    each = posterior.kl(Gaussian(*(value.T for value in prior.components())))
    if mode == "batch":
        return (design * each).sum(1)
    weights = log_weights.exp()
    categorical = (weights * (log_weights - prior.logits.log_softmax(1))).sum(1)
    return categorical + (each if mode == "original" else weights * each).sum(1)


def prior_mmd(posterior: Tensor, prior: Tensor, bandwidths: tuple[float, ...] | None) -> Tensor:
    points = torch.cat([posterior, prior])
    in_first = (torch.arange(len(points), device=points.device) < len(posterior))[:, None].float()
    return squared_mmd(rbf_kernel(points, bandwidths), in_first, 1 - in_first).squeeze()


def shared_overlap(composition: Tensor, batch_shares: Tensor) -> Tensor:
    """Weights that give a batch and all the others about the same mix of prior components.

    ``composition`` is batches (or one row for all) by components. The result is 2 by components
    by batches: the weights for a batch's own cells, then those for the other batches' cells.
    """
    mass = composition * batch_shares[:, None]
    own = composition.expand_as(mass) + 1e-6
    others = (mass.sum(0) - mass).clamp(min=0) / (1 - batch_shares[:, None]) + 1e-6
    shared = SHARE_TOLERANCE * torch.minimum(own, others)
    return (shared / torch.stack([own, others])).clamp(max=1).mT


def batch_mmd(latent: Tensor, design: Tensor, overlap: Tensor) -> Tensor:
    """Each batch against the rest, averaged by size, on the cell states that both hold.

    A type that only one side has gets little weight in ``overlap``, so nothing mmd_weights it away.
    """
    each = squared_mmd(rbf_kernel(latent), design * overlap[0], (1 - design) * overlap[1])
    return each @ design.mean(0)
