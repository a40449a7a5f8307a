"""Maximum mean discrepancy between weighted sets of points."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

# Squared bandwidths as shares of the mean squared distance.
_RELATIVE_WIDTHS = (1 / 16, 1 / 4, 1)


def rbf_kernel(points: Tensor, bandwidths: Sequence[float] | None = None) -> Tensor:
    """A sum of Gaussian kernels between all pairs; their widths follow the points unless given."""
    points = points - points.detach().mean(0)
    norms = points.square().sum(1)
    distances = torch.addmm(norms[:, None] + norms, points, points.T, alpha=-2).clamp(min=0)
    unit = distances.detach().mean().clamp(min=1e-12) if bandwidths is None else 1
    widths = _RELATIVE_WIDTHS if bandwidths is None else [2 * h**2 for h in bandwidths]
    return reduce(torch.add, ((distances * (-1 / (width * unit))).exp() for width in widths))


def squared_mmd(kernel: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The unbiased squared MMD for each column of weights in ``first`` and ``second``.

    The two sets of a column are disjoint. The result is 0 where either has fewer than two points.
    """
    kernel = kernel.clone().fill_diagonal_(0)
    first, second = (weights / weights.sum(0).clamp(min=1e-12) for weights in (first, second))
    first_pairs, second_pairs = (w.sum(0) - w.square().sum(0) for w in (first, second))
    to_first = kernel @ first
    estimate = (
        (first * to_first).sum(0) / first_pairs.clamp(min=1e-3)
        + (second * (kernel @ second)).sum(0) / second_pairs.clamp(min=1e-3)
        - 2 * (second * to_first).sum(0)
    )
    return estimate * (torch.minimum(first_pairs, second_pairs) > 1e-3)
