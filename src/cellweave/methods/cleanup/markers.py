"""Each cluster's marker genes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.data.contrasts import contrast_groups
from cellweave.data.gene_identity import gene_symbols
from cellweave.data.genes import counts_of, gene_names

MARKERS_PER_CLUSTER = 20
COLUMNS = ["cluster", "gene", "symbol", "score", "detected", "detected_elsewhere"]


def find_markers(cells: AnnData, clusters: np.ndarray, kept: np.ndarray) -> pd.DataFrame:
    """The best markers among the kept cells; none if those form a single cluster."""
    names, sizes = np.unique(clusters[kept], return_counts=True)
    if len(names) < 2:
        return pd.DataFrame(columns=COLUMNS)
    genes = gene_names(cells.var)
    symbols = gene_symbols(cells.var).groupby(level=0).first()[genes].to_numpy()
    scores, detected = contrast_groups(counts_of(cells.X[kept], cells.var, genes), clusters[kept])
    elsewhere = (sizes @ detected - sizes[:, None] * detected) / (sizes.sum() - sizes[:, None])
    rows = [
        (names[c], genes[g], symbols[g], scores[c, g], detected[c, g], abs(elsewhere[c, g]))
        for c in np.argsort(-sizes, kind="stable")
        for g in np.argsort(-scores[c], kind="stable")[:MARKERS_PER_CLUSTER]
        if scores[c, g] > 0
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[3:], float)).round(3)
