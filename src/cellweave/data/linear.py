"""Many small linear models at once, each with its own weights."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Fit(NamedTuple):
    """By outcome. ``variances`` are the coefficients', were the weights true precisions."""

    coefficients: np.ndarray
    variances: np.ndarray
    squares: np.ndarray
    freedom: np.ndarray


def weighted_fit(design: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> Fit:
    """``outcomes`` and ``weights`` are outcomes by samples. What cannot be estimated is NaN."""
    gram = design.T @ (weights[:, :, None] * design)
    inverse = np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
    coefficients = (inverse @ ((weights * outcomes) @ design)[:, :, None])[:, :, 0]
    squares = (weights * (outcomes - coefficients @ design.T) ** 2).sum(1)
    reach = np.einsum("oij,oji->oi", inverse, gram)
    freedom = (weights > 0).sum(1) - reach.sum(1).round()
    variances = np.einsum("oii->oi", inverse)
    return Fit(np.where(reach > 1 - 1e-4, coefficients, np.nan), variances, squares, freedom)


def false_discovery_rates(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's, over the tests that were made."""
    rates, is_made = np.full(len(p_values), np.nan), np.isfinite(p_values)
    rates[is_made] = stats.false_discovery_control(p_values[is_made]) if is_made.any() else []
    return rates
