"""One step of training: the loss, its gradient and the update."""

import logging
from collections import Counter

import numpy as np
import torch
from torch import Tensor, nn

from cellweave.training.device import free_gpu_memory
from cellweave.training.distributed import world
from cellweave.training.graphs import Recorder, Work
from cellweave.training.loaders import Loader, choose_loader
from cellweave.training.objective import Objective, StagedObjective, Terms
from cellweave.training.optimiser import Adam
from cellweave.training.sharding import sharded

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 2
_MOST_GRAPHS = 64


class Stepper:
    def __init__(self, optimiser: Adam, objective: Objective) -> None:
        self._optimiser, self._objective = optimiser, objective
        self.names: list[str] = []

    def __call__(self, cells: np.ndarray, step: int, rate_factor: float) -> Tensor:
        """Take the step, and give its loss terms in the order of ``names``."""
        return self._descend(self._objective(cells, step), rate_factor)

    def _descend(self, terms: Terms, rate_factor: float | Tensor) -> Tensor:
        terms["loss"].backward()
        self._optimiser.step(rate_factor)
        self.names = list(terms)
        return torch.stack(list(terms.values())).detach()


class GraphStepper(Stepper):
    """Records the whole step once for each shape of minibatch, and replays it.

    A shape's first steps are the warm-up. They are real steps, so nothing has to be undone.
    """

    def __init__(self, optimiser: Adam, loader: Loader, recorder: Recorder) -> None:
        super().__init__(optimiser, loader)
        self.loader, self._recorder = loader, recorder
        # By shape: the tensors that a graph reads, and its replay.
        self.graphs: dict[tuple[int, int], tuple[list[Tensor], Work]] = {}
        self._taken: Counter[tuple[int, int]] = Counter()
        self._can_record = True

    def __call__(self, cells: np.ndarray, step: int, rate_factor: float) -> Tensor:
        loader, objective = self.loader, self.loader.objective
        objective.prepare(step)
        arrays, capacity = loader.request(cells)
        arrays = [np.array([rate_factor, *objective.factors(step)], np.float32), *arrays]
        if (shape := (len(cells), capacity)) in self.graphs:
            inputs, replay = self.graphs[shape]
            for array, tensor in zip(arrays, inputs, strict=True):
                loader.upload(array, tensor)
            return replay().clone()
        inputs = [loader.upload(array) for array in arrays]

        def work() -> Tensor:
            rate, *factors = inputs[0]
            minibatch = loader.collect(inputs[1:], capacity)
            return self._descend(objective.loss(*minibatch, *factors), rate)

        self._taken[shape] += 1
        is_due = self._taken[shape] > _WARM_UP_STEPS and len(self.graphs) < _MOST_GRAPHS
        if is_due and self._can_record and (recorded := self._record(work)):
            self.graphs[shape] = inputs, recorded
            return recorded().clone()
        return self._recorder.run(work)

    def _record(self, work: Work) -> Work | None:
        try:
            return self._recorder.record(work)
        except RuntimeError as error:
            logger.warning("Training goes on more slowly, without CUDA graphs: %s", error)
        self._can_record = False
        self.graphs.clear()
        # These were recorded and never computed.
        self._optimiser.clear_gradients()
        return None


def choose_stepper(module: nn.Module, optimiser: Adam, objective: Objective, seed: int) -> Stepper:
    if isinstance(objective, StagedObjective) and (device := objective.device).type == "cuda":
        objective = choose_loader(objective, free_gpu_memory(device))
        if world.size == 1:
            return GraphStepper(optimiser, objective, Recorder(device))
    return Stepper(optimiser, sharded(module, objective, seed))
