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
from cellweave.training.distributed import shared
from cellweave.training.loop import Data, Outcome, Plan, fit
from cellweave.training.minibatches import class_quotas, stratified, stratified_sample
from cellweave.training.objective import Objective, StagedObjective, Terms
from cellweave.training.optimiser import Adam, Group
from cellweave.training.schedule import Schedule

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
    rng = np.random.default_rng(seed)
    with seeded(seed, module.device):
        outcome = fit(*plan_simclr(module, counts, classes, rng))
        if module.params.classifier_epochs:
            fit(*_plan_classifier(module, counts, classes, rng))
        describe_training_cells(module, counts, classes, batches, rng)
    return outcome


def plan_simclr(
    module: SimCLRModule, counts: sparse.csr_matrix, classes: np.ndarray, rng: np.random.Generator
) -> Plan:
    """This also sets the module's input scale."""
    params = module.params
    if params.normalise:
        _standardise(module, counts)
    sample = stratified_sample(classes, params.sample_fraction, 2, rng)
    sampled = classes[sample]

    def loss(x: Tensor, targets: Tensor) -> Terms:
        embedding = module.embed(x)
        contrast = supervised_nt_xent(embedding, targets, params.temperature)
        # Without a weight, the classifier still learns, but does not shape the encoder.
        weight = params.classification_weight
        logits = module.classifier(embedding if weight else embedding.detach())
        error = cross_entropy(logits, targets)
        return {"nt_xent": contrast, "classifier": error, "loss": contrast + (weight or 1) * error}

    objective = StagedObjective(
        module.device,
        len(sample),
        read=lambda rows: (counts[sample[rows]], sampled[rows]),
        assemble=lambda x, targets: (module.standardise(x.dense(x.values)), targets),
        fetch=lambda rows: (
            module.inputs(counts[sample[rows]]),
            torch.from_numpy(sampled[rows]).to(module.device),
        ),
        loss=loss,
    )
    steps, rate = _steps(sampled, params, params.epochs, params.max_steps), params.learning_rate
    return _plan(module, objective, (counts, sample), sampled, steps, rate, params, rng)


def _plan_classifier(
    module: SimCLRModule, counts: sparse.csr_matrix, classes: np.ndarray, rng: np.random.Generator
) -> Plan:
    """Go on with the classifier alone, on the frozen embedding of every labelled cell."""
    with torch.no_grad():
        embedding = torch.cat([module.embed(x) for _, x in in_chunks(module, counts)])

    def loss(cells: Tensor, targets: Tensor) -> Terms:
        return {"loss": cross_entropy(module.classifier(embedding[cells]), targets)}

    objective = StagedObjective(module.device, len(classes), lambda c: (c, classes[c]), loss)
    params, part = module.params, module.classifier
    steps = _steps(classes, params, params.classifier_epochs, None)
    return _plan(part, objective, embedding, classes, steps, _CLASSIFIER_RATE, params, rng)


def _steps(
    classes: np.ndarray, params: "SimCLRParams", epochs: int | None, most: int | None
) -> int:
    quotas = class_quotas(classes, params.class_balance)
    per_epoch = math.ceil(quotas.sum() / params.batch_size)
    if epochs:
        return min(epochs * per_epoch, most or epochs * per_epoch)
    until_all_seen = math.ceil((np.bincount(classes) / quotas).max()) * per_epoch
    return most or max(step_budget(len(classes)), until_all_seen)


def _plan(
    part: nn.Module,
    objective: Objective,
    inputs: object,
    classes: np.ndarray,
    steps: int,
    rate: float,
    params: "SimCLRParams",
    rng: np.random.Generator,
) -> Plan:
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
    data = Data(minibatches, rng, [], (inputs, classes, params))
    return Plan(part, optimiser, objective, data, schedule)


@torch.no_grad()
def _standardise(module: SimCLRModule, counts: sparse.csr_matrix) -> None:
    """One scale for all genes: scaling each to unit variance would magnify the sparse ones."""
    sums = [torch.stack([x.sum(0), x.square().sum(0)]) for _, x in in_chunks(module, counts)]
    mean, square = torch.stack(sums).sum(0) / counts.shape[0]
    module.input_mean.copy_(mean)
    module.gene_shares.copy_(square)
    module.input_scale.copy_((square - mean.square()).mean().clamp(min=1e-8).sqrt())
