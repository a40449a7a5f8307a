"""The one training loop. A model brings its parameters, its minibatches and its loss."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from cellweave.errors import DivergenceError
from cellweave.training.device import seeded
from cellweave.training.optimiser import Adam
from cellweave.training.progress import Progress

Terms = dict[str, Tensor]


class Objective(Protocol):
    def __call__(self, cells: np.ndarray, step: int, /) -> Terms:
        """Named scalar terms for these cells; the one to minimise is ``loss``."""


@dataclass
class Plateau:
    """Lowers ``scale`` after more than ``patience`` checks that gain less than ``threshold``."""

    factor: float
    patience: int
    threshold: float
    least: float
    scale: float = 1.0
    _best: float = math.inf
    _waited: int = 0

    def see(self, loss: float) -> None:
        self._waited += 1
        if loss < self._best - self.threshold:
            self._best, self._waited = loss, 0
        elif self._waited > self.patience:
            self.scale, self._waited = max(self.scale * self.factor, min(self.least, self.scale)), 0


@dataclass(frozen=True)
class Schedule:
    steps: int
    steps_per_epoch: int
    check_every: int
    # Until this step the objective is still changing, so held-out losses cannot be compared.
    settled_at: int
    patience: int
    decay: Literal["cosine", "halving", "constant"]
    keep_best: bool = True
    plateau: Plateau | None = None

    def rate_factor(self, step: int) -> float:
        if self.decay == "constant":
            return 1.0
        if self.decay == "halving":
            return 0.5 ** (step // (7 * self.steps_per_epoch))
        ramp = (step + 1) / (0.05 * self.steps)
        return min(ramp, 0.02 + 0.49 * (1 + math.cos(math.pi * step / self.steps)))


@dataclass(frozen=True)
class Outcome:
    history: list[dict[str, float]]
    steps: int
    best_step: int
    seconds: float
    cells_per_second: float


def fit(
    module: nn.Module,
    optimiser: Adam,
    objective: Objective,
    minibatches: Iterator[np.ndarray],
    held_out: list[np.ndarray],
    schedule: Schedule,
) -> Outcome:
    """Train ``module``, and leave it with its best weights, also after divergence or Ctrl-C.

    Loss values are read only at checks, since each reading makes the host wait for a GPU.
    """
    started = time.perf_counter()
    module.zero_grad()
    best = _Best(module, keep_latest=not schedule.keep_best)
    history: list[dict[str, float]] = []
    recent: list[Tensor] = []
    step = seen = 0
    with closing(Progress(schedule.steps)) as progress, closing(best):
        module.train()
        for step, cells in enumerate(islice(minibatches, schedule.steps), start=1):
            terms = objective(cells, step - 1)
            terms["loss"].backward()
            scale = schedule.plateau.scale if schedule.plateau else 1
            optimiser.step(scale * schedule.rate_factor(step - 1))
            recent.append(torch.stack(list(terms.values())).detach())
            seen += len(cells)
            if step % schedule.check_every and step < schedule.steps:
                continue

            row = _means("train", list(terms), recent, step, schedule)
            row |= _validate(module, objective, held_out, step, schedule)
            history.append({"step": step, "epoch": step / schedule.steps_per_epoch, **row})
            recent = []
            progress.show(step, f"loss {row.get('validation_loss', row['train_loss']):.4g}")
            best.offer(step, row.get("validation_loss") if step >= schedule.settled_at else None)
            if schedule.plateau and step >= schedule.settled_at:
                schedule.plateau.see(row.get("validation_loss", row["train_loss"]))
            if best.checks_since >= schedule.patience:
                break
    seconds = time.perf_counter() - started
    return Outcome(history, step, best.step, seconds, seen / seconds)


def _validate(
    module: nn.Module,
    objective: Objective,
    held_out: list[np.ndarray],
    step: int,
    schedule: Schedule,
) -> dict[str, float]:
    if not held_out:
        return {}
    module.eval()
    # The same noise at every check, so that only the weights differ.
    with torch.no_grad(), seeded(0, next(module.parameters()).device):
        results = [objective(cells, step) for cells in held_out]
    module.train()
    values = [torch.stack(list(terms.values())) for terms in results]
    return _means("validation", list(results[0]), values, step, schedule)


def _means(
    prefix: str, names: list[str], values: list[Tensor], step: int, schedule: Schedule
) -> dict[str, float]:
    table = torch.stack(values).cpu().numpy()
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        failed = step - len(table) + row + 1 if prefix == "train" else step
        raise DivergenceError(
            f"Training diverged in epoch {(failed - 1) // schedule.steps_per_epoch + 1} (step "
            f"{failed}): the {names[column]} term became {table[row, column]}. "
            "Lower learning_rate and run again."
        )
    return {f"{prefix}_{n}": float(mean) for n, mean in zip(names, table.mean(0), strict=True)}


class _Best:
    """The weights with the lowest held-out loss; the latest ones while there is no such loss."""

    def __init__(self, module: nn.Module, *, keep_latest: bool) -> None:
        self._module, self._keep_latest = module, keep_latest
        self.checks_since = 0
        self._loss = math.inf
        self._keep(0)

    def offer(self, step: int, loss: float | None) -> None:
        finite = all(weights.isfinite().all() for weights in self._module.parameters())
        if finite and (loss is None or loss < self._loss):
            self._loss = math.inf if loss is None else loss
            self.checks_since = 0
        else:
            self.checks_since += 1
        if finite and (self._keep_latest or not self.checks_since):
            self._keep(step)

    def close(self) -> None:
        self._module.load_state_dict(self._state)
        self._module.eval()

    def _keep(self, step: int) -> None:
        self._state = {name: value.clone() for name, value in self._module.state_dict().items()}
        self.step = step
