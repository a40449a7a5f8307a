"""One minibatch split among the processes of a world, with torch's DDP averaging the gradients."""

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from cellweave.training.distributed import world
from cellweave.training.objective import Objective, Terms

# Some losses compare cells, so smaller shares are not worth having.
_LEAST_CELLS = 4


class _Share(nn.Module):
    def __init__(self, module: nn.Module, objective: Objective, seed: int) -> None:
        super().__init__()
        self.module, self._objective, self._seed = module, objective, seed

    def forward(self, cells: np.ndarray, step: int) -> Terms:
        # Seeding each step gives each rank noise of its own, and spares saving its generator.
        torch.manual_seed(self._seed + step * world.size + world.rank)
        if len(cells) < _LEAST_CELLS * world.size:
            return self._objective(cells, step)
        own = cells[world.rank :: world.size]
        terms = self._objective(own, step)
        return terms | {"loss": terms["loss"] * (len(own) * world.size / len(cells))}


def sharded(module: nn.Module, objective: Objective, seed: int) -> Objective:
    """The minibatch keeps its size, so a loss that is a mean over cells keeps its gradient."""
    if world.size == 1:
        return objective
    return DistributedDataParallel(
        _Share(module, objective, seed % 2**62),
        find_unused_parameters=True,
    )


def follow_leader(module: nn.Module) -> None:
    """Weights that an objective sets by itself may differ between unlike machines."""
    for weights in module.parameters() if world.size > 1 else ():
        distributed.broadcast(weights.data, 0)
