"""What a model gives the loop to minimise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.nn.sparse import SparseCounts

Terms = dict[str, Tensor]
# Arrays with a row for each of the given cells. The first may be a CSR matrix.
Reader = Callable[[np.ndarray], Sequence[Any]]


class Objective(Protocol):
    def __call__(self, cells: np.ndarray, step: int, /) -> Terms:
        """Named scalar terms for these cells; the one to minimise is ``loss``."""


@dataclass(frozen=True)
class StagedObjective:
    """An objective whose work on the host is apart from its work on tensors.

    A GPU records ``assemble`` and ``loss`` once and replays them. So they must not read a
    tensor's value or copy from the host, and all that differs between steps is an argument.
    """

    device: torch.device
    n_cells: int
    read: Reader
    # Takes the minibatch, then the factors, which are tensors in a recording.
    loss: Callable[..., Terms]
    factors: Callable[[int], Sequence[float]] = lambda step: ()
    # Runs before each step, outside any recording. It may change weights, in place.
    prepare: Callable[[int], None] = lambda step: None
    # The minibatch, from what was read as tensors and ``SparseCounts``.
    assemble: Callable[..., Sequence[Any]] = lambda *parts: parts
    # The same minibatch straight from cells, where the host has a quicker way to it.
    fetch: Reader | None = None

    def __call__(self, cells: np.ndarray, step: int) -> Terms:
        self.prepare(step)
        if self.fetch:
            return self.loss(*self.fetch(cells), *self.factors(step))
        return self.loss(*self.assemble(*map(self._copied, self.read(cells))), *self.factors(step))

    def _copied(self, part: Any) -> SparseCounts | Tensor:
        if sparse.issparse(part):
            return SparseCounts.of(part, self.device)
        return torch.from_numpy(part).to(self.device)
