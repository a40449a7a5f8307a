"""Whether a cell's counts could be a mixture of the main clusters' profiles.

An embedding often places a rare type between the common ones, where mixtures lie. Its counts
show genes that no mixture explains.
"""

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from cellweave.data.columns import rows_by_group
from cellweave.data.genes import cells_per_gene
from cellweave.data.large.streamed import Matrix, blockwise

_GENES = 3000
_MAIN_SHARE = 0.02
_MOST_PROFILES = 30
_ITERATIONS = 10
_CHUNK_CELLS = 512
# Genes below this share of a cell's counts are damped, or one stray count would decide.
_RARE_GENE = 0.002
# From the typical misfit to this many standard deviations above it, a blend becomes implausible.
_IMPLAUSIBLE = 1.25


def blendable(counts: Matrix, clusters: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """1 for a cell that a blend explains as well as it does most cells, falling to 0."""
    misfit = np.log(np.maximum(blend_misfit(counts, clusters, batches), 1e-3))
    excess = misfit - pd.Series(misfit).groupby(batches).transform("median").to_numpy()
    spread = max(median_abs_deviation(excess, scale="normal"), 0.05)
    return np.clip(1 - excess / (_IMPLAUSIBLE * spread), 0, 1)


def blend_misfit(counts: Matrix, clusters: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Each cell's χ² per count from its best blend, less what Poisson noise would give."""
    sizes = np.bincount(clusters)
    groups = range(len(sizes))
    # By the cluster that detects a gene most, so that a small cluster's markers are among them.
    detected = np.max(
        [cells_per_gene(counts[clusters == g]) / (sizes[g] + 20) for g in groups], axis=0
    )
    genes = np.sort(np.argsort(-detected, kind="stable")[:_GENES])
    counts = blockwise(counts, lambda block: block[:, genes].astype(np.float32))
    depths = np.asarray(counts.sum(1)).ravel()
    profiles = np.vstack([np.asarray(counts[clusters == g].sum(0)) for g in groups]) + 0.5
    profiles /= profiles.sum(1, keepdims=True)
    main = np.argsort(-sizes, kind="stable")[:_MOST_PROFILES]
    main = main[sizes[main] >= min(_MAIN_SHARE * len(clusters), sizes.max() / 5)]

    misfit = np.empty(len(clusters))
    for rows in rows_by_group(batches):
        expected = np.bincount(clusters[rows], depths[rows], len(groups)) @ profiles
        in_batch = np.bincount(rows, minlength=len(clusters)) > 0
        own = profiles[main] * (np.asarray(counts[in_batch].sum(0)) + 5) / (expected + 5)
        own = (own / own.sum(1, keepdims=True)).astype(np.float32)
        for cells in np.array_split(rows, -(-len(rows) // _CHUNK_CELLS)):
            observed, depth = counts[cells].toarray(), np.maximum(depths[cells, None], 1)
            weights = np.ones((len(cells), len(own)), np.float32)
            for _ in range(_ITERATIONS):
                weights *= (observed / (weights @ own + 1e-12)) @ own.T
            mean = weights @ own
            terms = (np.square(observed - mean) - observed) / (mean + _RARE_GENE * depth)
            misfit[cells] = (terms / depth).sum(1)
    return misfit
