"""Diagonal Gaussians, and a learnable mixture of them to serve as a prior."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    def sample(self) -> Tensor:
        return self.at(torch.randn_like(self.mean))

    def at(self, noise: Tensor) -> Tensor:
        return self.mean + (self.log_variance / 2).exp() * noise

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other) in each dimension."""
        spread = self.log_variance.exp() + (self.mean - other.mean).square()
        return (
            other.log_variance - self.log_variance + spread * (-other.log_variance).exp() - 1
        ) / 2


class GaussianMixture(nn.Module):
    """Components that are a shared base plus a deviation each, or independent.

    ``n_weight_sets`` groups of cells each have their own weights over the same components.
    """

    def __init__(
        self, n_components: int, n_dims: int, *, shared_base: bool, n_weight_sets: int = 1
    ) -> None:
        super().__init__()
        # The first axis holds the mean, then the log variance.
        deviation = torch.zeros(2, n_components, n_dims)
        deviation[0].normal_(0, 0.01)
        self.deviation = nn.Parameter(deviation)
        self.base = nn.Parameter(torch.zeros(2, 1, n_dims)) if shared_base else None
        self.logits = nn.Parameter(torch.zeros(n_weight_sets, n_components))

    def components(self) -> Gaussian:
        return Gaussian(*(self.deviation if self.base is None else self.base + self.deviation))

    def log_weights(self, groups: Tensor) -> Tensor:
        """Each cell's log weights, or one row for all."""
        log_weights = self.logits.log_softmax(1)
        return log_weights if len(log_weights) == 1 else log_weights.index_select(0, groups)

    def kl(self, posterior: Gaussian, groups: Tensor) -> tuple[Tensor, Tensor]:
        """An upper bound on each cell's KL from the mixture, and the responsibilities behind it.

        The bound is Σ r·KL(posterior ‖ component) + KL(r ‖ weights), at the r that minimises it.
        """
        each = Gaussian(*(value[:, None] for value in posterior)).kl(self.components()).sum(2)
        evidence = self.log_weights(groups) - each
        return -evidence.logsumexp(1), evidence.detach().softmax(1)

    def sample(self, groups: Tensor) -> Tensor:
        log_weights = self.log_weights(groups).detach().expand(len(groups), -1)
        chosen = (log_weights - torch.empty_like(log_weights).exponential_().log()).argmax(1)
        return Gaussian(*(value.index_select(0, chosen) for value in self.components())).sample()

    def deviation_penalty(self) -> Tensor:
        """A standard normal prior on the deviations, without which a base would share nothing."""
        return self.deviation.square().sum() * (0 if self.base is None else 0.5)

    @torch.no_grad()
    def place(self, means: Tensor, log_variance: Tensor, weights: Tensor) -> None:
        target = torch.stack([means, log_variance.expand_as(means)])
        if self.base is not None:
            self.base.copy_(target.mean(1, keepdim=True))
            target = target - self.base
        self.deviation.copy_(target)
        self.logits.copy_(weights.log())
