"""Setting up the training loop for a VELOVI."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from cellweave.methods.velocity.module import VELOVIModule
from cellweave.methods.velocity.moment_table import MomentTable
from cellweave.methods.velocity.objective import loss_terms
from cellweave.training.device import seeded
from cellweave.training.distributed import shared
from cellweave.training.loop import Data, Outcome, Plan, fit
from cellweave.training.minibatches import chunks, hold_out, planned_steps, shuffled
from cellweave.training.objective import StagedObjective, Terms
from cellweave.training.optimiser import Adam, Group
from cellweave.training.schedule import Schedule

if TYPE_CHECKING:
    from cellweave.methods.velocity.flow import Flow
    from cellweave.methods.velocity.params import VELOVIParams

_CHECKS = 20
_WARM_UP_SHARE = 0.7


def step_budget(n_cells: int) -> int:
    """400 steps up to 3,000 cells, and 1,700 for a million."""
    return max(400, round(54 * n_cells**0.25))


@shared
def fit_velovi(
    table: MomentTable,
    flow: "Flow | None",
    params: "VELOVIParams",
    seed: int,
    split: tuple[np.ndarray, np.ndarray] | None = None,
) -> Outcome:
    with seeded(seed, table.module.device):
        return fit(*plan_velovi(table, flow, params, seed, split))


def plan_velovi(
    table: MomentTable,
    flow: "Flow | None",
    params: "VELOVIParams",
    seed: int,
    split: tuple[np.ndarray, np.ndarray] | None = None,
) -> Plan:
    """``split`` gives the training and held-out cells, which are otherwise drawn."""
    module, rng = table.module, np.random.default_rng(seed)
    training, held_out = split or hold_out(np.zeros(len(table)), params.validation_fraction, rng)
    per_epoch = math.ceil(len(training) / params.batch_size)
    steps = planned_steps(params.epochs, params.max_steps, per_epoch, step_budget(len(table)))
    warm_up = round(_WARM_UP_SHARE * steps)
    if params.kl_warmup_epochs is not None:
        warm_up = params.kl_warmup_epochs * per_epoch
    guide = [torch.from_numpy(part).to(module.device) for part in flow or ()]
    scale = table.scaler()

    def loss(moments: Tensor, cells: Tensor, kl_weight: float | Tensor) -> Terms:
        rough = guide[0][cells] @ guide[1] if guide else None
        return loss_terms(module, scale(moments), rough, kl_weight, params)

    objective = StagedObjective(
        module.device,
        len(table),
        read=lambda cells: (table.unscaled(cells), cells.astype(np.int64)),
        loss=loss,
        factors=lambda step: [min(1, step / warm_up) if warm_up else 1],
    )
    schedule = Schedule(
        steps=steps,
        steps_per_epoch=per_epoch,
        check_every=per_epoch if params.is_published else math.ceil(steps / _CHECKS),
        settled_at=warm_up if params.early_stopping else steps,
        patience=params.patience,
        decay="constant" if params.is_published else "cosine",
    )
    minibatches = shuffled(training, params.batch_size, rng)
    causes = table.unspliced, table.spliced, table.columns, training, flow, params
    data = Data(minibatches, rng, chunks(held_out, params.batch_size), causes)
    return Plan(module, _optimiser(module, params), objective, data, schedule)


def _optimiser(module: VELOVIModule, params: "VELOVIParams") -> Adam:
    rate, decay, clip = params.learning_rate, params.weight_decay, params.gradient_clip
    if params.is_published:
        everything = Group(list(module.parameters()), rate, decay)
        return Adam([everything], clip=clip, decoupled=True, beta2=0.999)
    # These are not multiplied by an input, so each must travel further than a network weight.
    of_genes = list(module.parameters(recurse=False))
    networks = [weights for child in module.children() for weights in child.parameters()]
    groups = [Group(networks, rate, decay), Group(of_genes, 3 * rate, 0)]
    return Adam(groups, clip=clip, decoupled=True, beta2=0.99)
