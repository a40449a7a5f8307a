"""What splicing adds to expression: events that vary together within an expression type.

One event's scatter proves nothing, since few molecules make any PSI scatter. So an event counts
only if, beyond type, batch and depth, it follows a pattern that was found in the other events.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import linalg, sparse, stats
from sklearn.utils.extmath import randomized_svd

from cellweave.data.columns import UNLABELLED
from cellweave.data.count_checks import cell_totals
from cellweave.data.genes import log_normalised
from cellweave.data.junctions.layers import EVENT
from cellweave.graph.clusters import kmeans
from cellweave.graph.maps import principal_components

_GENE_COMPONENTS, _PATTERNS = 10, 3
_MOST_TYPES, _CELLS_PER_TYPE = 20, 100
# Beyond the number of covariates.
_SPARE_CELLS = 20


def events_within_types(
    cells: AnnData,
    genes: sparse.csr_matrix,
    labels: np.ndarray,
    batches: np.ndarray,
    depths: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """``cells`` have both modalities. Without labels, types are k-means groups of their genes."""
    points = principal_components(log_normalised(genes, cell_totals(genes)), seed, _GENE_COMPONENTS)
    if (labels == UNLABELLED).any():
        labels = kmeans(points, int(np.clip(len(points) // _CELLS_PER_TYPE, 1, _MOST_TYPES)), seed)
    groups = [pd.get_dummies(values).to_numpy(float) for values in (labels, batches)]
    common = np.column_stack([*groups, points, np.log1p(depths), np.log1p(cell_totals(genes))])

    reads, tested, residuals, bases = cells.X.tocsc(), [], [], []
    for event, columns in cells.var.groupby(EVENT, observed=True, sort=False).indices.items():
        counts = reads[:, columns].toarray()
        rows, main = np.flatnonzero(counts.any(1)), counts.sum(0).argmax()
        totals = counts[rows].sum(1)
        if len(rows) > _SPARE_CELLS and np.ptp(psi := counts[rows, main] / totals):
            basis = linalg.orth(np.column_stack([common[rows], np.log(totals), 1 / totals]))
            if len(rows) >= basis.shape[1] + _SPARE_CELLS:
                residuals.append(column := np.zeros(cells.n_obs, np.float32))
                column[rows] = psi - basis @ (basis.T @ psi)
                bases.append((rows, basis.astype(np.float32)))
                tested.append(
                    (event, cells.var_names[columns[main]], len(rows), column[rows].std())
                )
    table = pd.DataFrame(tested, columns=["event", "junction", "cells", "psi_spread"])
    if len(table) < 2 * _PATTERNS:
        return pd.DataFrame()

    # Neighbouring events may share reads, so the halves are runs of them.
    matrix, p_values = np.column_stack(residuals), []
    halves = np.array_split(np.arange(len(table)), 2)
    for own, others in zip(halves, halves[::-1], strict=True):
        patterns = randomized_svd(matrix[:, others], _PATTERNS, random_state=seed)[0]
        for number in own:
            rows, basis = bases[number]
            terms = matrix[rows, number, None] * (
                patterns[rows] - basis @ (basis.T @ patterns[rows])
            )
            score = terms.sum(0, dtype=np.float64)
            p_values.append(
                stats.chi2.sf(score @ np.linalg.pinv(terms.T @ terms) @ score, _PATTERNS)
            )
    table = table.assign(p_value=p_values, fdr=stats.false_discovery_control(p_values))
    return table.sort_values("p_value", kind="stable", ignore_index=True)
