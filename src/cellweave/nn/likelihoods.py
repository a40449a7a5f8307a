"""Likelihoods of counts. Only the probability of zero is computed densely."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from cellweave.nn.sparse import SparseCounts


def negative_binomial_log_likelihood(
    counts: SparseCounts, log_mean: Tensor, log_shape: Tensor, gate_logit: Tensor | None = None
) -> Tensor:
    """The log-likelihood summed over cells and genes; zero-inflated when there is a gate.

    ``log_mean`` is cells by genes; the other two are that, or per gene. The variance is
    mean + mean² / shape, and sigmoid(``gate_logit``) is the probability of an extra zero.
    """
    shape = log_shape.exp()
    # Adding a negated vector spares the backward pass from negating a whole matrix.
    logit = log_mean + -log_shape
    log_zero = -shape * softplus(logit)

    # Every entry is scored as a zero, and the non-zero ones are then corrected.
    x, r, entry_logit = counts.values, counts.pick(shape), counts.pick(logit)
    correction = (
        x * logsigmoid(entry_logit)
        + torch.lgamma(x + r)
        - counts.pick(torch.lgamma(shape))
        - torch.lgamma(x + 1)
    )
    if gate_logit is None:
        return log_zero.sum() + counts.unpadded(correction).sum()
    as_zeros = softplus(log_zero + -gate_logit).sum()
    as_zeros = as_zeros + logsigmoid(gate_logit).sum(-1).mean() * counts.shape[0]
    correction = correction + logsigmoid(-r * softplus(entry_logit) - counts.pick(gate_logit))
    return as_zeros + counts.unpadded(correction).sum()
