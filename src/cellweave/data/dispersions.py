"""Each gene's dispersion, relative to genes of similar mean.

These are scanpy's ``dispersions_norm``, and a test holds them to it. Importing scanpy and loading
its compiled code would take many times longer than the ranking.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

_SEURAT_BINS = 20


def cell_ranger_dispersions(log_expression: sparse.csr_matrix) -> np.ndarray:
    """Robust z-scores within quantiles of the mean. Raises ValueError if those coincide."""
    mean, dispersion = _mean_and_dispersion(log_expression)
    bins = pd.cut(
        mean, [-np.inf, *np.percentile(mean, np.arange(10, 105, 5)), np.inf], labels=False
    )
    excess = dispersion - dispersion.groupby(bins).transform("median")
    return (excess / (excess.abs() / ndtri(0.75)).groupby(bins).transform("median")).to_numpy()


def most_dispersed(log_expression: sparse.csr_matrix, n: int) -> np.ndarray:
    """The sorted columns of the ``n`` genes with the highest ``seurat_dispersions``."""
    scores = np.nan_to_num(seurat_dispersions(log_expression), nan=-np.inf)
    return np.sort(np.argsort(-scores, kind="stable")[:n])


def seurat_dispersions(log_expression: sparse.csr_matrix) -> np.ndarray:
    """Z-scores within equal ranges of the log mean; NaN for a gene that does not vary."""
    mean, dispersion = _mean_and_dispersion(log_expression.expm1())
    dispersion = np.log(dispersion.where(dispersion > 0))
    alike = dispersion.groupby(pd.cut(np.log1p(mean), _SEURAT_BINS, labels=False))
    centre, spread = alike.transform("mean"), alike.transform("std")
    # A gene that is alone in its range scores 1.
    return ((dispersion - centre) / spread).where(spread.notna(), dispersion / centre).to_numpy()


def _mean_and_dispersion(values: sparse.csr_matrix) -> tuple[np.ndarray, pd.Series]:
    n_cells, n_genes = values.shape
    mean, square = (
        np.bincount(values.indices, terms, n_genes) / n_cells
        for terms in (values.data, np.square(values.data))
    )
    variance = (square - mean**2) * (n_cells / max(n_cells - 1, 1))
    mean[mean == 0] = 1e-12
    return mean, pd.Series(variance / mean)
