"""Setting up the training loop for an HVAE."""

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from scipy.cluster.vq import kmeans2

from cellweave.methods.hvae.module import HVAEModule
from cellweave.methods.hvae.objective import HVAEObjective
from cellweave.methods.hvae.profiles import per_depth
from cellweave.methods.hvae.sharing import MMDWeights
from cellweave.training.device import seeded
from cellweave.training.distributed import shared
from cellweave.training.loop import Data, Outcome, Plan, fit
from cellweave.training.minibatches import chunks, domain_aware, hold_out, planned_steps, shuffled
from cellweave.training.optimiser import Adam, Group
from cellweave.training.schedule import Schedule

if TYPE_CHECKING:
    from cellweave.methods.hvae.params import HVAEParams

_CHECKS = 20
_WARM_UP_SHARE = 0.3
_CLUSTERING_SHARE = 0.25
_CLUSTERING_CELLS = 5000
# With fewer cells than this, the faint directions that Muon brings out are mostly noise.
_MUON_CELLS = 1500


def step_budget(n_cells: int) -> int:
    """300 steps for a few hundred cells, 420 for 2,000 and 5,000 for a million."""
    return max(300, round(20 * n_cells**0.4))


@shared
def fit_hvae(
    module: HVAEModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    markers: np.ndarray,
    params: "HVAEParams",
    seed: int,
    mmd_weights: MMDWeights | None,
) -> Outcome:
    with seeded(seed, module.device):
        return fit(*plan_hvae(module, counts, batches, markers, params, seed, mmd_weights))


def plan_hvae(
    module: HVAEModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    markers: np.ndarray,
    params: "HVAEParams",
    seed: int,
    mmd_weights: MMDWeights | None,
) -> Plan:
    rng = np.random.default_rng(seed)
    training, held_out = hold_out(batches, params.validation_fraction, rng)
    if len(held_out) and not params.is_published:
        is_odd = _is_odd(counts[held_out])
        training, held_out = np.union1d(training, held_out[is_odd]), held_out[~is_odd]
    minibatches = shuffled(training, params.batch_size, rng)
    per_epoch = math.ceil(len(training) / params.batch_size)
    if params.sampler == "domain":
        minibatches = domain_aware(training, batches, params.batch_size, rng)
        per_epoch = int(np.maximum(1, np.bincount(batches[training]) // params.batch_size).sum())
    steps = planned_steps(params.epochs, params.max_steps, per_epoch, step_budget(len(batches)))

    # A warm-up given in epochs rises once an epoch, as published; the default rises every step.
    stride, warm_up = 1, round(_WARM_UP_SHARE * steps)
    if params.kl_warmup_epochs is not None:
        stride, warm_up = per_epoch, params.kl_warmup_epochs * per_epoch
    clustering_step = -1 if params.is_published else int(_CLUSTERING_SHARE * steps)

    def prepare(step: int) -> None:
        if step == clustering_step and module.training:
            sample = rng.permutation(training)[:_CLUSTERING_CELLS]
            _move_prior_to_clusters(module, counts[sample], batches[sample], rng)

    def factors(step: int) -> tuple[float, float]:
        annealed = min(1, step // stride * stride / warm_up) if warm_up else 1
        # Batches are pulled together gently until the prior shows which cell states they share.
        return annealed, float(np.interp(step / steps, [0.3, 0.6], [0.4, 1]))

    objective = HVAEObjective(module, counts, batches, markers, params, mmd_weights)
    if not params.is_published:
        objective.kl_weight_max *= _kl_factor(counts)
    schedule = Schedule(
        steps=steps,
        steps_per_epoch=per_epoch,
        check_every=per_epoch if params.is_published else math.ceil(steps / _CHECKS),
        settled_at=max(warm_up, clustering_step + 1),
        patience=params.patience,
        decay=params.lr_schedule,
    )
    optimiser = _optimiser(module, params, len(batches))
    checks = chunks(held_out, params.batch_size)
    data = Data(minibatches, rng, checks, (counts, batches, markers, params))
    return Plan(module, optimiser, objective.staged(factors, prepare), data, schedule)


def _is_odd(counts: sparse.csr_matrix) -> np.ndarray:
    """The tenth of the cells that are least like the rest.

    One held-out red blood cell would otherwise decide when training stops.
    """
    terms = per_depth(counts, 1)
    terms.data = counts.data * np.log(terms.data / terms.mean(0).A1[terms.indices])
    deviances = terms.sum(1).A1
    return deviances > np.quantile(deviances, 0.9, method="higher")


def _kl_factor(counts: sparse.csr_matrix) -> float:
    """Where cells are few and deep, z can memorise their noise unless the KL is heavier."""
    n_cells = counts.shape[0]
    genes = counts[:: -(-n_cells // 256)].getnnz(axis=1).mean()
    return max(1, float(2 * genes / n_cells) ** 0.5)


def _optimiser(module: HVAEModule, params: "HVAEParams", n_cells: int) -> Adam:
    rate, decay, clip = params.learning_rate, params.weight_decay, params.gradient_clip
    if params.is_published:
        everything = Group(list(module.parameters()), rate, decay)
        return Adam([everything], clip=clip, decoupled=False, beta2=0.999)
    # These are not multiplied by an input, so each must travel further than a network weight.
    # The offsets go fastest, to take up the batch effect before the latent space does.
    direct = [
        module.gene_noise,
        *module.latent_prior.parameters(),
        *module.library_prior.parameters(),
    ]
    layers = (module.encoder.affine[0], module.latent_head, module.decoder.affine[0])
    matrices: list[Any] = [layer.weight for layer in (*layers, module.profile_head)]
    muon_rate = rate * params.muon_factor * (n_cells >= _MUON_CELLS)
    apart = {module.gene_offsets, *direct, *(matrices if muon_rate else [])}
    groups = [
        Group([weights for weights in module.parameters() if weights not in apart], rate, decay),
        Group(direct, 3 * rate, 0),
        Group([module.gene_offsets], 15 * rate, 0),
    ]
    groups += [Group(matrices, muon_rate, 0, is_muon=True)] if muon_rate else []
    return Adam(groups, clip=clip, decoupled=True, beta2=0.99)


def _move_prior_to_clusters(
    module: HVAEModule, counts: sparse.csr_matrix, batches: np.ndarray, rng: np.random.Generator
) -> None:
    """Restart the prior's components on k-means clusters of the embedding so far."""
    mean, log_variance = (value.numpy() for value in module.eval().posterior(counts, batches))
    module.train()
    n_components = module.latent_prior.logits.shape[1]
    if not np.isfinite(mean).all() or len(np.unique(mean, axis=0)) < n_components:
        return
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of empty clusters
        centres, members = kmeans2(mean, n_components, iter=15, minit="++", seed=rng)
    variance = (np.square(mean - centres[members]) + np.exp(log_variance)).mean(0)
    tally = np.zeros((module.n_batches, n_components))
    np.add.at(tally, (batches, members), 1)
    pooled = (tally.sum(0) + 1) / (tally.sum() + n_components)
    # Each batch's own mix, leaning on the pooled one so that no component starts closed to it.
    own = (tally + 10 * pooled) / (tally.sum(1, keepdims=True) + 10)
    values = (centres, np.log(variance), 0.9 * own + 0.1 * pooled)
    module.latent_prior.place(
        *(torch.tensor(v, dtype=torch.float32).to(module.device) for v in values)
    )
