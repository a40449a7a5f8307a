"""Fused Adam with clipping, and Muon for chosen matrices.

This calls torch's functional Adam because its optimiser classes import the compiler, which takes
as long as a small fit.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim.adam import adam

from cellweave.core.limits import require_memory

# Gradients, two moments, the best weights, and the state while it is being saved.
_COPIES = 12


@dataclass(frozen=True)
class Group:
    weights: Sequence[nn.Parameter]
    rate: float
    weight_decay: float
    # Muon moves a matrix as far in its faint directions as in its strong ones.
    is_muon: bool = False


class Adam:
    """AdamW when ``decoupled``; otherwise the weight decay is an L2 penalty."""

    def __init__(
        self,
        groups: Sequence[Group],
        *,
        clip: float,
        decoupled: bool,
        beta2: float,
        eps: float = 1e-8,
    ) -> None:
        self.groups, self.clip = groups, clip
        self.decoupled, self.beta2, self.eps = decoupled, beta2, eps
        all_weights = [weights for group in groups for weights in group.weights]
        if all_weights[0].is_cpu:
            # A host with torch alone has no psutil, and goes without the check.
            with suppress(ModuleNotFoundError):
                require_memory(
                    _COPIES * sum(weights.nbytes for weights in all_weights),
                    "Training this model",
                    "Use fewer features or narrower layers",
                )
        self._state = {
            weights: (torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(()))
            for weights in all_weights
        }

    def tensors(self) -> list[torch.Tensor]:
        return [tensor for state in self._state.values() for tensor in state]

    @torch.no_grad()
    def step(self, rate_factor: float | torch.Tensor) -> None:
        """Clip, apply and clear the gradients. A recorded step needs its factor as a tensor."""
        nn.utils.clip_grad_norm_(self._state, self.clip)
        for group in self.groups:
            used = [(w, w.grad, *self._state[w]) for w in group.weights if w.grad is not None]
            weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
            if group.is_muon:
                for matrix, gradient, mean in zip(weights, gradients, means, strict=True):
                    ahead = gradient.lerp_(mean.lerp_(gradient, 0.1), 0.9)
                    matrix.sub_(orthogonalised(ahead).mul_(group.rate * rate_factor))
                continue
            adam(
                weights,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                capturable=isinstance(rate_factor, torch.Tensor),
                decoupled_weight_decay=self.decoupled,
                amsgrad=False,
                beta1=0.9,
                beta2=self.beta2,
                lr=group.rate * rate_factor,
                weight_decay=group.weight_decay,
                eps=self.eps,
                maximize=False,
            )
        self.clear_gradients()

    def clear_gradients(self) -> None:
        for weights in self._state:
            weights.grad = None


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """``matrix`` with its singular values made about equal, at the size of a step of Adam's.

    Newton-Schulz steps run on the small Gram matrix. torch's own Muon runs them on the whole one
    in bfloat16, which is slow on a CPU.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    gram = matrix @ matrix.T
    scale = gram.norm() + 1e-20
    gram, diagonal = gram / scale, 3.4445 * torch.eye(len(gram), device=gram.device)

    def next_step() -> torch.Tensor:
        return torch.addmm(diagonal - 4.7750 * gram, gram, gram, alpha=2.0315)

    total = step = next_step()
    for _ in range(3):
        gram = step @ gram @ step
        total = (step := next_step()) @ total
    return (total * (0.2 * matrix.shape[1] ** 0.5 / scale.sqrt())) @ matrix
