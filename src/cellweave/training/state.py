"""Everything that training changes, which is what a resumed fit needs."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from cellweave.io.checkpoint import Checkpoint
from cellweave.training.device import random_state, set_random_state
from cellweave.training.optimiser import Adam
from cellweave.training.schedule import Schedule


@dataclass
class TrainingProgress:
    """How far training has come."""

    step: int = 0
    cells_seen: int = 0
    seconds: float = 0
    is_over: bool = False
    history: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0
    best_loss: float = math.inf
    checks_since_best: int = 0
    # By step: the state of the minibatches' generator after the objective drew from it.
    draws: dict[str, Any] = field(default_factory=dict)


class TrainingState:
    def __init__(self, module: nn.Module, optimiser: Adam, schedule: Schedule) -> None:
        self._module, self._optimiser, self._schedule = module, optimiser, schedule
        self._device = next(module.parameters()).device
        self.progress = TrainingProgress()
        # The loss terms of each step since the last check.
        self.recent: list[Tensor] = []
        self._keep()

    def offer(self, loss: float | None) -> None:
        """Keep the weights if their held-out loss is the lowest, or there is no such loss."""
        progress = self.progress
        finite = all(weights.isfinite().all() for weights in self._module.parameters())
        if finite and (loss is None or loss < progress.best_loss):
            progress.best_loss = math.inf if loss is None else loss
            progress.checks_since_best = 0
        else:
            progress.checks_since_best += 1
        if finite and not (self._schedule.keep_best and progress.checks_since_best):
            self._keep()

    def close(self) -> None:
        self._module.load_state_dict(self._best)
        self._module.eval()

    def to_checkpoint(self) -> Checkpoint:
        tensors = self._tensors() | {"random": random_state(self._device)}
        if self.recent:
            tensors["recent"] = torch.stack(self.recent)
        plateau = self._schedule.plateau
        return Checkpoint(
            "training state",
            {name: tensor.cpu().numpy() for name, tensor in tensors.items()},
            {"progress": vars(self.progress), "plateau": plateau and vars(plateau)},
        )

    def restore(self, saved: Checkpoint) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(saved.tensors[name]))
        set_random_state(self._device, torch.tensor(saved.tensors["random"]))
        self.recent = list(torch.tensor(saved.tensors.get("recent", [])).to(self._device))
        self.progress = TrainingProgress(**saved.metadata["progress"])
        if self._schedule.plateau:
            vars(self._schedule.plateau).update(saved.metadata["plateau"])

    def _tensors(self) -> dict[str, Tensor]:
        groups = {
            "latest": self._module.state_dict().values(),
            "best": self._best.values(),
            "optimiser": self._optimiser.tensors(),
        }
        return {f"{g}.{n}": t for g, tensors in groups.items() for n, t in enumerate(tensors)}

    def _keep(self) -> None:
        self._best = {name: value.clone() for name, value in self._module.state_dict().items()}
        self.progress.best_step = self.progress.step
