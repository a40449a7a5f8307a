"""Damaged cells and doublets, each with its reason."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import logit

from cellweave.data.counts import gene_columns, is_gene
from cellweave.data.gene_identity import gene_symbols, is_mitochondrial
from cellweave.methods.cleanup.doublets import doublet_scores
from cellweave.methods.cleanup.kinship import Kinship
from cellweave.methods.cleanup.params import CleanupParams

DOUBLET = "doublet"
_DAMAGE = ["damaged: mitochondrial", "damaged: few counts", "damaged: few genes"]
# For each of those: the standard deviations that make an outlier, and the least such deviation.
_OUTLYING, _LEAST_SPREAD = np.array([3.0, 4.0, 4.0]), np.array([0.25, 0.35, 0.3])
_SUSPECT = 0.75 * _OUTLYING
_LEAST_MITOCHONDRIAL = 0.1
# A cell that has lost its cytoplasm is rich in these, and is no type of its own for that.
_NUCLEAR = ["MALAT1", "NEAT1", "XIST", "MEG3", "KCNQ1OT1"]
# A type of its own has this share of its counts in genes so many times above the other cells'.
_OWN_SHARE, _OWN_FOLD = 0.04, {"damage": 8, "doublets": 3}
_SMALL, _MOST_LOST, _SURE, _SINGLE = 0.05, 0.1, 0.98, 0.3


class Screening(NamedTuple):
    # Empty for a sound cell.
    reason: np.ndarray
    doublet_score: np.ndarray


def screen(
    cells: AnnData, embedding: np.ndarray, samples: np.ndarray, params: CleanupParams, seed: int
) -> Screening:
    """``cells`` are preprocessed. Each sample is taken for one capture."""
    counts, var = gene_columns(cells.X, cells.var), cells.var[is_gene(cells.var)]
    telling = ~is_mitochondrial(var) & ~gene_symbols(var).str.upper().isin(_NUCLEAR).to_numpy()
    reason, scores = np.full(len(samples), "", object), np.zeros(len(samples), np.float32)

    if params.damaged:
        harm = _harm(cells.obs)
        is_suspect = _outliers(harm, cells.obs, samples, _SUSPECT).any(1)
        if 0 < is_suspect.sum() < len(samples):
            ordinary, suspects = np.flatnonzero(~is_suspect), np.flatnonzero(is_suspect)
            kinship = Kinship(counts, telling, embedding, ordinary, suspects)
            is_own = kinship.foreign_shares(_OWN_FOLD["damage"]) >= _OWN_SHARE
            kinds = np.empty(len(samples), int)
            kinds[ordinary] = kinship.kinds
            kinds[suspects] = np.where(is_own, -1 - kinship.groups, kinship.likeliest_kinds())
            harm -= _medians(harm, samples)
            failed = _outliers(harm - _medians(harm, kinds), cells.obs, samples, _OUTLYING)
            reason[is_suspect] = np.select(list(failed[is_suspect].T), _DAMAGE, "")

    if params.doublets:
        scores = doublet_scores(counts, samples, reason == "", seed)
        is_suspect = (scores >= params.doublet_threshold) & (reason == "")
        ordinary, suspects = (
            np.flatnonzero(~is_suspect & (reason == "")),
            np.flatnonzero(is_suspect),
        )
        if len(ordinary) and len(suspects):
            kinship = Kinship(counts, telling, embedding, ordinary, suspects)
            reason[suspects[kinship.foreign_shares(_OWN_FOLD["doublets"]) < _OWN_SHARE]] = DOUBLET
    return Screening(reason.astype(str), scores)


def sparing_small_clusters(screening: Screening, clusters: np.ndarray) -> np.ndarray:
    """The reasons, once each small cluster has lost at most a tenth of its cells as doublets.

    A rare type is the least well known and the dearest to lose. The surest doublets still go.
    """
    is_doublet, scores = screening.reason == DOUBLET, screening.doublet_score
    sizes = pd.Series(screening.reason == "").groupby(clusters).transform("sum").to_numpy()
    ranks = pd.Series(-scores).where(is_doublet).groupby(clusters).rank(method="first").to_numpy()
    is_spared = (sizes < _SMALL * len(clusters)) & (ranks > _MOST_LOST * sizes) & (scores < _SURE)
    # A cluster of doublets that just escaped is no rare type.
    usual = pd.Series(scores).groupby(clusters).transform("quantile", 0.25).to_numpy()
    is_spared &= usual < _SINGLE
    return np.where(is_spared, "", screening.reason)


def _harm(obs: pd.DataFrame) -> np.ndarray:
    """Cells by the kinds of damage, where more is worse."""
    depths, genes = (obs[name].to_numpy(float) for name in ("qc_counts", "qc_genes"))
    share = (obs["qc_mito_fraction"].to_numpy(float) * depths + 1) / (depths + 2)
    return np.column_stack([logit(share.clip(0.01, 0.99)), -np.log1p(depths), -np.log1p(genes)])


def _medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).groupby(groups).transform("median").to_numpy()


def _outliers(
    harm: np.ndarray, obs: pd.DataFrame, samples: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    excess = harm - _medians(harm, samples)
    # The spread is that of the healthier half, which damage does not widen.
    spread = _medians(np.where(excess <= 0, -excess, np.nan), samples) / 0.6745
    failed = excess > limits * np.maximum(spread, _LEAST_SPREAD)
    failed[:, 0] &= obs["qc_mito_fraction"].to_numpy() > _LEAST_MITOCHONDRIAL
    return failed
