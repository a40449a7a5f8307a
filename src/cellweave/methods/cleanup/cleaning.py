"""From an embedding to clusters, a map, confidences and the cells to keep."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.errors import InputError
from cellweave.graph.clusters import umap_weights
from cellweave.graph.leiden import leiden
from cellweave.graph.maps import MAP_NEIGHBOURS, extended_map, leaders, tsne_map
from cellweave.graph.neighbours import find_neighbours
from cellweave.inputs.columns import ONLY_BATCH, UNLABELLED, without_unknown
from cellweave.methods.cleanup.blending import blendable
from cellweave.methods.cleanup.confidence import (
    adaptive_confidence,
    fixed_radius_confidence,
    thresholds,
)
from cellweave.methods.cleanup.params import CleanupParams

logger = logging.getLogger(__name__)

MIN_CELLS = 10
# Beyond this, a random sample is clustered and mapped, and the rest follow their neighbours in it.
MOST_FITTED = 50_000
_FOLLOWED = 5


class Cleaned(NamedTuple):
    clusters: np.ndarray
    confidence: np.ndarray
    tsne: np.ndarray
    kept: np.ndarray


def clean(
    embedding: np.ndarray,
    params: CleanupParams,
    seed: int,
    *,
    labels: np.ndarray | None = None,
    counts: sparse.csr_matrix | None = None,
    batches: np.ndarray | None = None,
) -> Cleaned:
    """``labels`` take the place of clusters. ``counts`` protect rare types from the filter."""
    if len(embedding) < MIN_CELLS:
        raise InputError(f"cleanup needs {MIN_CELLS} cells or more, not {len(embedding)}.")
    if bad := np.count_nonzero(~np.isfinite(embedding).all(1)):
        raise InputError(f"The embedding of {bad:,} cells is not finite.")
    rng = np.random.default_rng(seed)
    points = (embedding - embedding.mean(0, dtype=np.float64)).astype(np.float32)
    given = None if labels is None else _completed(without_unknown(labels), points)
    logger.info("Clustering and mapping %s cells.", f"{len(points):,}")
    found, tsne = _clusters_and_map(points, params, seed, rng, cluster=given is None)
    clusters = found.astype(str) if given is None else given
    codes = np.unique(clusters, return_inverse=True)[1]

    if params.radius is not None:
        confidence = fixed_radius_confidence(tsne, codes, params.radius, rng)
    else:
        batches = np.full(len(points), ONLY_BATCH) if batches is None else batches
        trust = np.ones(len(points)) if counts is None else blendable(counts, codes, batches)
        confidence = adaptive_confidence(points, codes, trust, rng)
    limits = params.model_dump(include={"cluster_min", "quantil", "quantil_max"})
    return Cleaned(
        clusters, confidence, tsne, confidence >= thresholds(confidence, codes, **limits)
    )


def _clusters_and_map(
    points: np.ndarray, params: CleanupParams, seed: int, rng: np.random.Generator, *, cluster: bool
) -> tuple[np.ndarray, np.ndarray]:
    fitted = np.sort(rng.permutation(len(points))[:MOST_FITTED])
    # As in scanpy, n_neighbors counts the cell itself. One search serves clusters and map.
    k = (params.n_neighbors or int(np.clip(len(points) // 10, 5, 50))) - 1
    neighbours = find_neighbours(points[fitted], max(k, MAP_NEIGHBOURS))
    followed, clusters = leaders(points, fitted), np.zeros(len(points), int)
    tsne = extended_map(tsne_map(points[fitted], seed, neighbours), followed)
    if cluster:
        options = params.model_dump(include={"resolution", "flavor", "n_iterations"})
        found = leiden(umap_weights(neighbours.nearest(k)), seed=seed, **options)
        clusters = _most_common(found[followed])
    return clusters, (tsne - tsne.mean(0)) / np.maximum(tsne.std(0), 1e-12)


def _completed(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The labels, with each missing one taken from the nearest labelled cells."""
    known = labels != UNLABELLED
    if not known.any():
        raise InputError(
            "cleanup.labels is set, but no cell has a label. Name a column, as in "
            "cleanup.labels=cell_type."
        )
    completed = labels.copy()
    if not known.all():
        codes, names = pd.factorize(labels[known])
        nearest = find_neighbours(points[known], _FOLLOWED, points[~known]).indices
        completed[~known] = names[_most_common(codes[nearest])]
    return completed


def _most_common(votes: np.ndarray) -> np.ndarray:
    """Each row's commonest value; the earliest of them in a tie."""
    support = (votes[:, :, None] == votes[:, None]).sum(2)
    return votes[np.arange(len(votes)), support.argmax(1)]
