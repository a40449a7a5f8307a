"""One minibatch split among the processes of a team, with torch's DDP averaging the gradients."""

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from cellweave.training.objective import Objective, Terms
from cellweave.training.team import team

# Some losses compare cells, so smaller shares are not worth having.
_LEAST_CELLS = 4


class _Share(nn.Module):
    def __init__(self, module: nn.Module, objective: Objective, seed: int) -> None:
        super().__init__()
        self.module, self._objective, self._seed = module, objective, seed

    def forward(self, cells: np.ndarray, step: int) -> Terms:
        # Seeding each step gives each rank noise of its own, and spares saving its generator.
        torch.manual_seed(self._seed + step * team.size + team.rank)
        if len(cells) < _LEAST_CELLS * team.size:
            return self._objective(cells, step)
        own = cells[team.rank :: team.size]
        terms = self._objective(own, step)
        return terms | {"loss": terms["loss"] * (len(own) * team.size / len(cells))}


def sharded(module: nn.Module, objective: Objective, seed: int) -> Objective:
    """The minibatch keeps its size, so a loss that is a mean over cells keeps its gradient."""
    if team.size == 1:
        return objective
    return DistributedDataParallel(
        _Share(module, objective, seed % 2**62),
        find_unused_parameters=True,
    )


def follow_leader(module: nn.Module) -> None:
    """Weights that an objective sets by itself may differ between unlike machines."""
    for weights in module.parameters() if team.size > 1 else ():
        distributed.broadcast(weights.data, 0)
