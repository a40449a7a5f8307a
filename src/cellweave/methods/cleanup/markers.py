"""Each cluster's marker genes, with tests that stay valid after clustering."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats
from sklearn.utils.extmath import randomized_svd

from cellweave.data.columns import in_natural_order, sample_of_groups
from cellweave.data.contrasts import contrast_groups
from cellweave.data.count_checks import cell_totals
from cellweave.data.gene_identity import is_mitochondrial, symbols_of
from cellweave.data.genes import counts_of, gene_names

MARKERS_PER_CLUSTER = 20
COLUMNS = ["cluster", "gene", "symbol", "score", "detected", "detected_elsewhere"]
COLUMNS += ["log2_fold_change", "auc", "p_adjusted"]
_RIBOSOMAL = r"RP[LS]P?\d+[AXYL]?\d?|RPSA"
_LEAST_LOG2_FOLD, _FLOOR = 0.5, 0.05
_TESTED_CELLS, _AXIS_GENES, _MOST_AXES = 4000, 800, 25
_DOTS, _MOST_DOTS = 3, 150


class Profiles(NamedTuple):
    """Clusters by genes: the mean per 10,000 counts, and the share of cells that show each."""

    levels: pd.DataFrame
    detected: pd.DataFrame


def find_markers(
    cells: AnnData, clusters: np.ndarray, kept: np.ndarray, seed: int
) -> tuple[pd.DataFrame, Profiles]:
    """The best markers among the kept cells; none if those form a single cluster."""
    if not kept.any():
        return pd.DataFrame(columns=COLUMNS), Profiles(pd.DataFrame(), pd.DataFrame())
    names, codes, sizes = np.unique(clusters[kept], return_inverse=True, return_counts=True)
    genes = gene_names(cells.var)
    counts = counts_of(cells.X[kept], cells.var, genes)
    scores, detected, levels = contrast_groups(counts, codes)
    profiles = Profiles(*(pd.DataFrame(table, names, genes) for table in (levels, detected)))
    if len(names) < 2:
        return pd.DataFrame(columns=COLUMNS), profiles

    def elsewhere(table: np.ndarray) -> np.ndarray:
        return abs(sizes @ table - sizes[:, None] * table) / (sizes.sum() - sizes[:, None])

    symbols = symbols_of(genes, cells.var)
    is_dull = symbols.str.fullmatch(_RIBOSOMAL, case=False).to_numpy(bool)
    is_dull = is_dull | genes.isin(cells.var_names[is_mitochondrial(cells.var)])
    folds = np.log2((levels + _FLOOR) / (elsewhere(levels) + _FLOOR))
    scores = np.where(is_dull | (folds < _LEAST_LOG2_FOLD), 0, scores)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :MARKERS_PER_CLUSTER]
    order = pd.Index(names).get_indexer(in_natural_order(names))
    c, g = np.repeat(order, best.shape[1]), best[order].ravel()
    c, g = c[scores[c, g] > 0], g[scores[c, g] > 0]
    rows = sample_of_groups(codes, seed, _TESTED_CELLS)
    auc, p_values = _tested(counts[rows], codes[rows], c, g)
    figures = [table[c, g] for table in (scores, detected, elsewhere(detected), folds)]
    columns = [names[c], genes[g], symbols.to_numpy()[g]]
    columns += [values.astype(float).round(3) for values in (*figures, auc)]
    # Bonferroni's, over every gene in every cluster, since the list is the best of them all.
    columns.append((p_values * scores.size).clip(1e-300, 1))
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))), profiles


def dots_of(markers: pd.DataFrame, profiles: Profiles) -> pd.DataFrame:
    """Each cluster's best few markers in every cluster, for the dot plot."""
    shown = significant(markers).groupby("cluster").head(_DOTS).drop_duplicates("gene")
    rows = [
        (cluster, symbol, profiles.levels.at[cluster, gene], profiles.detected.at[cluster, gene])
        for gene, symbol in shown[["gene", "symbol"]].to_numpy()[:_MOST_DOTS]
        for cluster in in_natural_order(profiles.levels.index)
    ]
    return pd.DataFrame(rows, columns=["cluster", "symbol", "level", "detected"]).round(3)


def significant(markers: pd.DataFrame) -> pd.DataFrame:
    return markers[markers["p_adjusted"] < 0.05]


def _tested(
    counts: sparse.csr_matrix, clusters: np.ndarray, marked: np.ndarray, genes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The AUC and p-value of each of ``genes`` in its ``marked`` cluster, against the rest."""
    depths = np.maximum(cell_totals(counts), 1)
    logs = counts.multiply(np.median(depths) / depths[:, None]).tocsc().log1p().astype(np.float32)
    values, inside = logs[:, genes].toarray(), clusters[:, None] == marked
    sizes, n = inside.sum(0), len(clusters)
    ranks = stats.rankdata(values, axis=0) - (n + 1) / 2
    excess = (ranks * inside).sum(0)
    spread = np.sqrt(sizes * (n - sizes) / (n - 1) * (ranks**2).mean(0)) + 1e-12
    # The rank sum's normal tail is far too thin for a gene that a few cells show.
    by_rank = np.maximum(
        stats.norm.sf(excess / spread), (sizes / n) ** (inside & (values > 0)).sum(0)
    )
    by_others = _against_other_genes(logs, depths, inside, genes)
    return 0.5 + excess / (sizes * (n - sizes)), np.maximum(by_rank, by_others)


def _against_other_genes(
    logs: sparse.csc_matrix, depths: np.ndarray, inside: np.ndarray, genes: np.ndarray
) -> np.ndarray:
    """Whether each gene follows its cluster as the other half of the genes sees that cluster.

    That half's main axes owe nothing to the gene. Scheffé's bound holds for every direction among
    them, so also for one that clustering chose after it had seen the gene.
    """
    n, p_values = len(depths), np.ones(len(genes))
    nuisance = np.linalg.qr(np.vander(stats.rankdata(depths) / n, 4))[0].astype(np.float32)
    variances = logs.power(2).mean(0).A1 - logs.mean(0).A1 ** 2

    def residuals(columns: np.ndarray) -> np.ndarray:
        table = logs[:, columns].toarray()
        return table - nuisance @ (nuisance.T @ table)

    for half in (0, 1):
        others = np.arange(1 - half, logs.shape[1], 2)
        others = others[np.argsort(-variances[others], kind="stable")[:_AXIS_GENES]]
        if not (k := min(_MOST_AXES, n // 20, len(others))):
            continue
        axes = randomized_svd(residuals(others), k, n_iter=3, random_state=0)[0]
        own = genes % 2 == half
        seen, values = axes @ (axes.T @ inside[:, own]), residuals(genes[own])
        lengths = np.linalg.norm(seen, axis=0) * np.linalg.norm(values, axis=0) + 1e-12
        explained = ((seen * values).sum(0) / lengths).astype(float).clip(0, 1 - 1e-9) ** 2
        free = n - k - nuisance.shape[1]
        p_values[own] = stats.f.sf(explained / k / (1 - explained) * free, k, free)
    return p_values
