"""How long training lasts, when it is checked, and how its rate changes."""

import math
from dataclasses import dataclass
from typing import Literal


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
        scale = self.plateau.scale if self.plateau else 1
        if self.decay == "constant":
            return scale
        if self.decay == "halving":
            return scale * 0.5 ** (step // (7 * self.steps_per_epoch))
        ramp = (step + 1) / (0.05 * self.steps)
        return scale * min(ramp, 0.02 + 0.49 * (1 + math.cos(math.pi * step / self.steps)))
