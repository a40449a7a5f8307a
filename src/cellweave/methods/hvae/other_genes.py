"""Corrected expression of genes that the model was not trained on."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.linear_model import PoissonRegressor

# On smaller features the ridge is heavier, so a batch explains only what the cell's state cannot.
_BATCH_SCALE = 0.3
_NO_COUNTS = -200


def regressions(
    counts: sparse.csr_matrix, totals: np.ndarray, hidden: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's log share, as weights on the decoder's ``hidden`` layer and on the batches."""
    features, totals = np.hstack([hidden, _BATCH_SCALE * design]), np.maximum(totals, 1)
    weights = np.zeros((features.shape[1] + 1, counts.shape[1]), np.float32)
    weights[-1] = _NO_COUNTS
    for gene in np.flatnonzero(counts.getnnz(axis=0)):
        observed = counts[:, gene].toarray().ravel()
        usual = observed.sum() / totals.sum()
        # A gene with few counts is held near its average.
        fit = PoissonRegressor(alpha=max(1e-3, 30 / observed.sum()), solver="newton-cholesky")
        with warnings.catch_warnings(action="ignore"):
            fit.fit(features, observed / totals / usual, sample_weight=totals)
        weights[:, gene] = *fit.coef_, fit.intercept_ + np.log(usual)
    n_hidden = hidden.shape[1]
    return weights[:n_hidden], _BATCH_SCALE * weights[n_hidden:-1] + weights[-1]
