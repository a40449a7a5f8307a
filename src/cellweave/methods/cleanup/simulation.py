"""Planted mixtures and rare types, for tests and benchmarks."""

import numpy as np
from anndata import AnnData
from scipy import sparse

MIXTURE = "mixture"


def plant_mixtures(adata: AnnData, share: float, seed: int) -> AnnData:
    """Replace cells by 30:70 to 70:30 blends with a cell of another label from the same batch."""
    rng = np.random.default_rng(seed)
    labels, batches = (adata.obs[key].to_numpy(dtype=str) for key in ("label", "batch"))
    counts = adata.X.toarray()
    mixed = counts.copy()
    chosen = rng.choice(adata.n_obs, round(share * adata.n_obs), replace=False)
    for cell in chosen:
        other = rng.choice(np.flatnonzero((batches == batches[cell]) & (labels != labels[cell])))
        pair = counts[[cell, other]]
        weight = rng.uniform(0.3, 0.7)
        rates = np.array([weight, 1 - weight]) / pair.sum(1)
        mixed[cell] = rng.binomial(pair, rates[:, None] / rates.max()).sum(0)
    planted = np.where(np.isin(np.arange(adata.n_obs), chosen), MIXTURE, labels)
    return AnnData(sparse.csr_matrix(mixed), adata.obs.assign(label=planted), adata.var)


def make_rare(adata: AnnData, label: str, share: float) -> AnnData:
    """Drop cells of ``label`` until they are ``share`` of the rest."""
    rare = (adata.obs["label"] == label).to_numpy()
    return adata[~rare | (rare.cumsum() <= round(share * (~rare).sum()))].copy()
