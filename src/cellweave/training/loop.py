"""The one training loop. A model brings its parameters, its minibatches and its loss."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cellweave.core.errors import DivergenceError
from cellweave.training.device import random_state, seeded
from cellweave.training.distributed import from_leader, world
from cellweave.training.objective import Objective
from cellweave.training.optimiser import Adam
from cellweave.training.progress import ProgressBar
from cellweave.training.resume import StateFile
from cellweave.training.schedule import Schedule
from cellweave.training.sharding import follow_leader
from cellweave.training.state import TrainingProgress, TrainingState
from cellweave.training.stepping import choose_stepper


@dataclass(frozen=True)
class Data:
    minibatches: Iterator[np.ndarray]
    # What ``minibatches`` draws from. The objective may draw from it too.
    rng: np.random.Generator
    held_out: list[np.ndarray]
    # The arrays and options that the objective reads: a saved state is resumed only with the same.
    causes: tuple[object, ...]


@dataclass(frozen=True)
class Outcome:
    history: list[dict[str, float]]
    steps: int
    best_step: int
    seconds: float
    cells_per_second: float
    # The most that tensors took on a CUDA GPU.
    peak_card_memory_mb: float | None = None


class Plan(NamedTuple):
    """The arguments of ``fit``."""

    module: nn.Module
    optimiser: Adam
    objective: Objective
    data: Data
    schedule: Schedule


def fit(
    module: nn.Module, optimiser: Adam, objective: Objective, data: Data, schedule: Schedule
) -> Outcome:
    """Train ``module``, and leave it with its best weights, also after divergence or Ctrl-C.

    Loss values are read only at checks, since each reading makes the host wait for a GPU.
    """
    started, device = time.perf_counter(), next(module.parameters()).device
    if on_gpu := device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    state = TrainingState(module, optimiser, schedule)
    start = [*module.state_dict().values(), random_state(device), data.rng.bit_generator.state]
    file = StateFile([start, world.size, schedule, data.held_out, data.causes])
    # Read before any step is skipped, so that it is the same in a resumed fit.
    seed = data.rng.bit_generator.state["state"]["state"]
    stepper = choose_stepper(module, optimiser, objective, seed)
    if saved := from_leader(file.read()):
        state.restore(saved)
        _skip_to(state.progress, data)
    progress, started = state.progress, started - state.progress.seconds
    module.zero_grad()
    with closing(ProgressBar(schedule.steps)) as bar, closing(state):
        module.train()
        while not progress.is_over:
            cells, before = next(data.minibatches), data.rng.bit_generator.state
            state.recent.append(stepper(cells, progress.step, schedule.rate_factor(progress.step)))
            if data.rng.bit_generator.state != before:
                progress.draws[str(progress.step)] = data.rng.bit_generator.state
            progress.step += 1
            progress.cells_seen += len(cells)
            if progress.step % schedule.check_every == 0 or progress.step == schedule.steps:
                row: dict[str, float] = {}
                if world.rank == 0:
                    row |= _means("train", stepper.names, state.recent, progress.step, schedule)
                    row |= _validate(module, objective, data.held_out, progress.step, schedule)
                follow_leader(module)
                loss = _judge(state, from_leader(row), schedule)
                bar.show(progress.step, f"loss {loss:.4g}")
            progress.seconds = time.perf_counter() - started
            file.save(state.to_checkpoint, is_last=progress.is_over)
    speed = progress.cells_seen / progress.seconds
    peak = torch.cuda.max_memory_allocated(device) / 1e6 if on_gpu else None
    return Outcome(
        progress.history, progress.step, progress.best_step, progress.seconds, speed, peak
    )


def _skip_to(progress: TrainingProgress, data: Data) -> None:
    for step in range(progress.step):
        next(data.minibatches)
        if str(step) in progress.draws:
            data.rng.bit_generator.state = progress.draws[str(step)]


def _judge(state: TrainingState, row: dict[str, float], schedule: Schedule) -> float:
    """Record a check, decide whether to go on, and give the loss that is watched."""
    progress, loss = state.progress, row.get("validation_loss", row["train_loss"])
    is_settled = progress.step >= schedule.settled_at
    epoch = progress.step / schedule.steps_per_epoch
    progress.history.append({"step": progress.step, "epoch": epoch, **row})
    state.recent = []
    state.offer(row.get("validation_loss") if is_settled else None)
    if schedule.plateau and is_settled:
        schedule.plateau.see(loss)
    progress.is_over = (
        progress.step == schedule.steps or progress.checks_since_best >= schedule.patience
    )
    return loss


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
