"""Counts with planted cell types and batch effects, for the demo, tests and benchmarks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import softmax


def simulate_batches(
    n_cells: int = 1500,
    n_genes: int = 1000,
    *,
    n_types: int = 6,
    n_batches: int = 3,
    lone_type: bool = False,
    markers: Sequence[str] = (),
    seed: int = 0,
) -> AnnData:
    """Droplet-like cells of several types, in batches that differ in depth and in every gene.

    ``obsm["state"]`` holds two continuous factors that vary within each type. With ``lone_type``,
    the last type occurs only in the first batch. The first genes take the names in ``markers``,
    and consecutive runs of them are raised in one type each.
    """
    rng = np.random.default_rng(seed)
    batch = np.arange(n_cells) % n_batches
    shares = rng.dirichlet(np.full(n_types, 8.0), n_batches)
    if lone_type:
        shares[1:, -1] = 0
    label = rng.multinomial(1, (shares / shares.sum(1, keepdims=True))[batch]).argmax(1)

    type_effect = _sparse_effects(rng, n_types, n_genes, share=0.1, size=1.2)
    marked = np.arange(len(markers))
    type_effect[marked * n_types // max(len(markers), 1), marked] = 2.5
    state = rng.normal(size=(n_cells, 2))
    log_expression = (
        rng.normal(0, 1.2, n_genes)
        + type_effect[label]
        + state @ _sparse_effects(rng, 2, n_genes, share=0.1, size=0.4)
        + rng.normal(0, 0.5, (n_batches, n_genes))[batch]
        + rng.normal(0, 0.15, (n_batches, n_types, n_genes))[batch, label]
    )
    depth = rng.lognormal(np.log(1500) + rng.normal(0, 0.3, n_batches)[batch], 0.35)
    adata = _sequence(rng, softmax(log_expression, 1) * depth[:, None], 5.0, batch, label)
    adata.var_names = [*markers, *adata.var_names[len(markers) :]]
    adata.obsm["state"] = state
    return adata


def simulate_demo(markers: Sequence[str], *, query: bool) -> AnnData:
    """Three batches to train on, or a fourth, without labels, to map on them."""
    adata = simulate_batches(2000, n_batches=4, markers=markers)
    adata = adata[(adata.obs["batch"] == "batch 4") == query].copy()
    if query:
        del adata.obs["label"]
    return adata


def simulate_wells(n_wells: int = 600, n_genes: int = 3000, *, seed: int = 0) -> AnnData:
    """Deeply sequenced wells in two batches, each well one of seven blends of three profiles.

    The blends sum to one, so only two factors are real. ``obsm["state"]`` holds them.
    """
    rng = np.random.default_rng(seed)
    blends = np.vstack([np.eye(3), 0.16 + 0.52 * np.eye(3), np.full(3, 1 / 3)])
    batch = np.arange(n_wells) % 2
    label = rng.integers(len(blends), size=n_wells)
    log_profiles = rng.normal(0, 1.5, n_genes) + _sparse_effects(rng, 3, n_genes, 0.2, 1.0)
    log_expression = np.log(blends[label] @ softmax(log_profiles, 1))
    log_expression += rng.normal(0, 0.5, (2, n_genes))[batch]
    depth = rng.lognormal(np.log([40_000, 100_000])[batch], 0.5)
    adata = _sequence(rng, softmax(log_expression, 1) * depth[:, None], 8.0, batch, label)
    adata.obsm["state"] = blends[label, :2]
    return adata


def _sparse_effects(
    rng: np.random.Generator, rows: int, n_genes: int, share: float, size: float
) -> np.ndarray:
    return rng.normal(0, size, (rows, n_genes)) * (rng.random((rows, n_genes)) < share)


def _sequence(
    rng: np.random.Generator, mean: np.ndarray, shape: float, batch: np.ndarray, label: np.ndarray
) -> AnnData:
    counts = rng.negative_binomial(shape, shape / (shape + mean))
    obs = pd.DataFrame(
        {"batch": [f"batch {b + 1}" for b in batch], "label": [f"type {t + 1}" for t in label]},
        index=[f"cell{i}" for i in range(len(counts))],
        dtype="category",
    )
    var = pd.DataFrame(index=[f"gene{g}" for g in range(counts.shape[1])])
    return AnnData(sparse.csr_matrix(counts.astype(np.int32)), obs=obs, var=var)
