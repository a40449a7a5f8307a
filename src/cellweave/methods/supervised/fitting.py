"""Training the encoder and the classifier on labelled cells."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cellweave.methods.supervised.inference import describe_training_cells, in_chunks
from cellweave.methods.supervised.module import SimCLRModule
from cellweave.nn.contrastive import nt_xent
from cellweave.training.device import seeded
from cellweave.training.loop import Data, Objective, Outcome, Terms, fit
from cellweave.training.minibatches import class_quotas, stratified, stratified_sample
from cellweave.training.optimiser import Adam, Group
from cellweave.training.schedule import Schedule
from cellweave.training.team import shared

if TYPE_CHECKING:
    from cellweave.methods.supervised.params import SimCLRParams

_CHECKS = 20
_CLASSIFIER_RATE = 1e-3
_CLIP = 10.0


def step_budget(n_cells: int) -> int:
    """200 steps for a hundred cells, 475 for 1,000 and 7,500 for a million."""
    return max(200, round(30 * n_cells**0.4))


def supervised_nt_xent(embedding: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """A cell's positives are the other cells of its class. One that has none adds nothing."""
    others = 1 - torch.eye(len(classes), device=embedding.device)
    alike = (classes[:, None] == classes) * others
    return nt_xent(embedding, alike / alike.sum(1, keepdim=True).clamp(min=1), others, temperature)


@shared
def fit_simclr(
    module: SimCLRModule,
    counts: sparse.csr_matrix,
    classes: np.ndarray,
    batches: np.ndarray,
    seed: int,
) -> Outcome:
    params, rng = module.params, np.random.default_rng(seed)
    targets = torch.from_numpy(classes).to(module.device)
    sample = stratified_sample(classes, params.sample_fraction, 2, rng)

    def encoder_loss(rows: np.ndarray, step: int) -> Terms:
        cells = sample[rows]
        embedding = module.embed(module.inputs(counts[cells]))
        contrast = supervised_nt_xent(embedding, targets[cells], params.temperature)
        # Without a weight, the classifier still learns, but does not shape the encoder.
        weight = params.classification_weight
        logits = module.classifier(embedding if weight else embedding.detach())
        error = cross_entropy(logits, targets[cells])
        return {"nt_xent": contrast, "classifier": error, "loss": contrast + (weight or 1) * error}

    with seeded(seed, module.device):
        if params.normalise:
            _standardise(module, counts)
        steps = _steps(classes[sample], params, params.epochs, params.max_steps)
        rate = params.learning_rate
        outcome = _fit(
            module, encoder_loss, (counts, sample), classes[sample], steps, rate, params, rng
        )
        if params.classifier_epochs:
            _fit_classifier(module, counts, classes, rng)
        describe_training_cells(module, counts, classes, batches, rng)
    return outcome


def _fit_classifier(
    module: SimCLRModule, counts: sparse.csr_matrix, classes: np.ndarray, rng: np.random.Generator
) -> None:
    """Go on with the classifier alone, on the frozen embedding of every labelled cell."""
    with torch.no_grad():
        embedding = torch.cat([module.embed(x) for _, x in in_chunks(module, counts)])
    targets = torch.from_numpy(classes).to(module.device)

    def loss(cells: np.ndarray, step: int) -> Terms:
        return {"loss": cross_entropy(module.classifier(embedding[cells]), targets[cells])}

    steps = _steps(classes, module.params, module.params.classifier_epochs, None)
    _fit(module.classifier, loss, embedding, classes, steps, _CLASSIFIER_RATE, module.params, rng)


def _steps(
    classes: np.ndarray, params: "SimCLRParams", epochs: int | None, most: int | None
) -> int:
    quotas = class_quotas(classes, params.class_balance)
    per_epoch = math.ceil(quotas.sum() / params.batch_size)
    if epochs:
        return min(epochs * per_epoch, most or epochs * per_epoch)
    until_all_seen = math.ceil((np.bincount(classes) / quotas).max()) * per_epoch
    return most or max(step_budget(len(classes)), until_all_seen)


def _fit(
    part: nn.Module,
    loss: Objective,
    inputs: object,
    classes: np.ndarray,
    steps: int,
    rate: float,
    params: "SimCLRParams",
    rng: np.random.Generator,
) -> Outcome:
    minibatches = stratified(classes, params.batch_size, params.class_balance, rng)
    schedule = Schedule(
        steps=steps,
        steps_per_epoch=_steps(classes, params, 1, None),
        check_every=math.ceil(steps / _CHECKS),
        settled_at=0,
        patience=_CHECKS,
        decay=params.lr_schedule,
    )
    group = Group(list(part.parameters()), rate, params.weight_decay)
    optimiser = Adam([group], clip=_CLIP, decoupled=True, beta2=0.99)
    return fit(
        part, optimiser, loss, Data(minibatches, rng, [], (inputs, classes, params)), schedule
    )


@torch.no_grad()
def _standardise(module: SimCLRModule, counts: sparse.csr_matrix) -> None:
    """One scale for all genes: scaling each to unit variance would magnify the sparse ones."""
    sums = [torch.stack([x.sum(0), x.square().sum(0)]) for _, x in in_chunks(module, counts)]
    mean, square = torch.stack(sums).sum(0) / counts.shape[0]
    module.input_mean.copy_(mean)
    module.gene_shares.copy_(square)
    module.input_scale.copy_((square - mean.square()).mean().clamp(min=1e-8).sqrt())
