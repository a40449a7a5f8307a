"""Log likelihoods of junction reads, summed over the observed pairs."""

import torch
from torch import Tensor, lgamma
from torch.nn.functional import logsigmoid

from cellweave.methods.splicing.pairs import Pairs

# Logits are bounded, so that a softmax needs no maximum and a probability never rounds to 0 or 1.
LARGEST_LOGIT = 15


def log_likelihood(kind: str, pairs: Pairs, logits: Tensor, concentrations: Tensor) -> Tensor:
    """``logits`` has a value for each pair, and ``concentrations`` for each event."""
    if kind == "dirichlet_multinomial":
        return _dirichlet_multinomial(pairs, logits, concentrations)
    k, n = pairs.reads, pairs.trials
    ways = (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)).sum()
    if kind == "binomial":
        return ways + (n * logsigmoid(-logits) + k * logits).sum()
    total = concentrations.gather(0, pairs.events[pairs.groups])
    hits, misses = total * logits.sigmoid(), total * (-logits).sigmoid()
    return ways + (_rising(hits, k) + _rising(misses, n - k) - _rising(total, n)).sum()


def probabilities(kind: str, logits: Tensor, events: Tensor) -> Tensor:
    """PSI under the likelihood in use, from logits that end in all junctions."""
    if kind != "dirichlet_multinomial":
        return logits.sigmoid()
    odds = logits.exp()
    return odds / torch.zeros_like(odds).index_add(-1, events, odds).index_select(-1, events)


def _dirichlet_multinomial(pairs: Pairs, logits: Tensor, concentrations: Tensor) -> Tensor:
    odds, k = logits.exp(), pairs.reads.index_select(0, pairs.filled)
    concentration, n = concentrations.gather(0, pairs.events), pairs.totals
    sums = pairs.by_group(odds)
    scale = concentration / (sums + (n == 0) if pairs.is_padded else sums)
    # A junction without reads adds nothing beyond its share of the softmax.
    shares = odds.gather(0, pairs.filled) * scale.gather(0, pairs.groups.gather(0, pairs.filled))
    of_groups = lgamma(concentrations).gather(0, pairs.events) - lgamma(concentration + n)
    of_groups = of_groups * (n > 0) if pairs.is_padded else of_groups
    ways = lgamma(n + 1).sum() - lgamma(k + 1).sum()
    return _rising(shares, k).sum() + of_groups.sum() + ways


def _rising(start: Tensor, steps: Tensor) -> Tensor:
    return lgamma(start + steps) - lgamma(start)
