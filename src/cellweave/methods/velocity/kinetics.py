"""Closed forms of du/dt = α(t) - βu and ds/dt = βu - γs, which also hold at equal rates."""

from typing import NamedTuple

import torch
from torch import Tensor

# Equal rates are set this far apart, which float32 resolves in values and gradients.
_LEAST_GAP = 1e-5
# Three rates that lie closer than this are taken as equal.
_ALIKE = 3e-3


class Abundance(NamedTuple):
    u: Tensor
    s: Tensor


class Rates(NamedTuple):
    """One value for each gene. With ``lambda_alpha``, α(t) goes from α to α₁ at that rate."""

    alpha: Tensor
    beta: Tensor
    gamma: Tensor
    alpha_1: Tensor | None = None
    lambda_alpha: Tensor | None = None

    @property
    def steady(self) -> Abundance:
        alpha = self.alpha if self.alpha_1 is None else self.alpha_1
        return Abundance(alpha / self.beta, alpha / self.gamma)

    def transcription(self, t: Tensor) -> Tensor:
        if self.alpha_1 is None or self.lambda_alpha is None:
            return self.alpha
        return self.alpha_1 - (self.alpha_1 - self.alpha) * (-self.lambda_alpha * t).exp()

    def induction(self, t: Tensor) -> Abundance:
        """From nothing at time 0."""
        steady = self.steady
        rest = self.repression(steady, t)
        u, s = steady.u - rest.u, steady.s - rest.s
        if self.alpha_1 is None or self.lambda_alpha is None:
            return Abundance(u, s)
        shortfall = self.alpha_1 - self.alpha
        return Abundance(
            u - shortfall * _two_decays(self.lambda_alpha, self.beta, t),
            s - shortfall * self.beta * _three_decays(self.lambda_alpha, self.beta, self.gamma, t),
        )

    def repression(self, start: Abundance, t: Tensor) -> Abundance:
        """From ``start`` at time 0, without transcription."""
        beta_is_faster = self.beta > self.gamma
        gap, slow, difference = _decays(self.beta, self.gamma, t)
        # Both results are sums of the same two planes, with weights for each gene.
        into_s = start.s * ~beta_is_faster - self.beta * start.u / gap
        return Abundance(
            torch.addcmul(start.u * slow, start.u * beta_is_faster, difference),
            torch.addcmul(start.s * slow, into_s, difference),
        )

    def spliced_velocity(self, at: Abundance) -> Tensor:
        return torch.addcmul(self.beta * at.u, -self.gamma, at.s)


def _decays(a: Tensor, b: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The gap between two rates, the slower one's decay, and the faster one's less that."""
    slower = torch.where(a > b, b, a)
    gap = torch.where(a > b, a - b, b - a) + _LEAST_GAP
    slow = (-slower * t).exp()
    return gap, slow, slow * (-gap * t).expm1()


def _two_decays(a: Tensor, b: Tensor, t: Tensor) -> Tensor:
    """The convolution of exp(-at) with exp(-bt)."""
    gap, _, difference = _decays(a, b, t)
    return difference / -gap


def _three_decays(a: Tensor, b: Tensor, c: Tensor, t: Tensor) -> Tensor:
    slow, middle, fast = torch.stack([a, b, c]).sort(0).values
    apart = _two_decays(slow, middle, t) - _two_decays(middle, fast, t)
    alike = t.square() / 2 * (-(a + b + c) / 3 * t).exp()
    return torch.where(fast - slow < _ALIKE, alike, apart / (fast - slow).clamp(min=_ALIKE))
