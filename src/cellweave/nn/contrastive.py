"""The NT-Xent loss. ``candidates`` is 1 for the pairs of cells that may be compared, else 0."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def nt_xent(
    projection: Tensor, positives: Tensor, candidates: Tensor, temperature: float
) -> Tensor:
    """``positives`` holds each cell's weights on the others, which sum to 1 or are all 0."""
    log_odds = similarity(projection, candidates, temperature).log_softmax(1)
    return (positives * log_odds).sum() / -len(projection)


def similarity(points: Tensor, candidates: Tensor, temperature: float) -> Tensor:
    unit = normalize(points)
    # Cosines span 2, so an excluded pair ends far below the least similar candidate.
    return torch.addmm(
        candidates - 1, unit, unit.T, beta=2 / temperature + 30, alpha=1 / temperature
    )
