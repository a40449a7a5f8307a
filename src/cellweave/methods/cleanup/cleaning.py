"""From an embedding to clusters, a map, confidences and the cells to keep."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError
from cellweave.data.columns import ONLY_BATCH, UNLABELLED, without_unknown
from cellweave.data.large.streamed import Matrix
from cellweave.graph.clusters import umap_weights
from cellweave.graph.leiden import leiden
from cellweave.graph.maps import (
    MAP_NEIGHBOURS,
    among_fitted,
    extended_map,
    leaders,
    tsne_map,
    umap_map,
)
from cellweave.graph.neighbours import Neighbours, find_neighbours
from cellweave.methods.cleanup.blending import blendable
from cellweave.methods.cleanup.confidence import (
    adaptive_confidence,
    fixed_radius_confidence,
    thresholds,
)
from cellweave.methods.cleanup.evidence import weigh
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.cleanup.sampling import representatives
from cellweave.methods.cleanup.screening import Screening, sparing_small_clusters
from cellweave.methods.cleanup.splitting import Splitter

logger = logging.getLogger(__name__)

MIN_CELLS = 10
UNSURE = "low confidence"
# Beyond this, a sample is clustered and mapped, and the rest follow their neighbours in it.
MOST_FITTED = 50_000
_FOLLOWED = 5
# Leiden's resolution where there are no counts to test clusters on.
_UNTESTED = 0.5


class Cleaned(NamedTuple):
    clusters: np.ndarray
    confidence: np.ndarray
    tsne: np.ndarray
    umap: np.ndarray
    kept: np.ndarray
    # Why a cell is not kept.
    reason: np.ndarray
    # Each cell's nearest among those that were clustered.
    neighbours: Neighbours
    # Where evidence chose the clusters: a finer level, and the groups that gaps set apart.
    fine_clusters: np.ndarray | None = None
    coarse_clusters: np.ndarray | None = None
    # Where there are counts to tell: whether a cell's cluster differs from its neighbours.
    supported: np.ndarray | None = None


def clean(
    embedding: np.ndarray,
    params: CleanupParams,
    seed: int,
    *,
    labels: np.ndarray | None = None,
    counts: Matrix | None = None,
    batches: np.ndarray | None = None,
    screening: Screening | None = None,
) -> Cleaned:
    """``labels`` take the place of clusters. ``counts`` test clusters and protect rare types.

    Cells that fail the ``screening`` shape nothing: they follow their nearest sound cells.
    """
    if len(embedding) < MIN_CELLS:
        raise InputError(f"cleanup needs {MIN_CELLS} cells or more, not {len(embedding)}.")
    if bad := np.count_nonzero(~np.isfinite(embedding).all(1)):
        raise InputError(f"The embedding of {bad:,} cells is not finite.")
    rng = np.random.default_rng(seed)
    points = (embedding - embedding.mean(0, dtype=np.float64)).astype(np.float32)
    batches = np.full(len(points), ONLY_BATCH) if batches is None else batches
    logger.info("Clustering and mapping %s cells.", f"{len(points):,}")
    if screening is None or (screening.reason == "").sum() < MIN_CELLS:
        screening = Screening(np.full(len(points), ""), np.zeros(len(points)))
    fitted = representatives(points, np.flatnonzero(screening.reason == ""), MOST_FITTED, rng)
    # One search serves clusters and map.
    neighbours = find_neighbours(points[fitted], max((params.n_neighbors or 1) - 1, MAP_NEIGHBOURS))
    followed = leaders(near := among_fitted(points, fitted, neighbours), fitted)
    umap = umap_map(points[fitted], seed, neighbours)
    # The published vote is taken in a t-SNE that is made from scratch.
    start = umap if params.radius is None else None
    tsne = extended_map(tsne_map(points[fitted], seed, neighbours, start), followed)
    tsne = (tsne - tsne.mean(0)) / np.maximum(tsne.std(0), 1e-12)

    if labels is None:
        found = _cluster(points, fitted, neighbours, counts, batches, params, seed)
        # Each cell takes all its levels from one neighbour, so that they stay nested.
        leader = followed[np.arange(len(points)), _commonest(found["clusters"][followed])]
        found = {name: values[leader] for name, values in found.items()}
    else:
        found = {"clusters": _completed(without_unknown(labels), points)}
    reason = sparing_small_clusters(screening, found["clusters"])
    confidence, sound = np.zeros(len(points)), reason == ""
    codes = np.unique(found["clusters"][sound], return_inverse=True)[1]

    if params.radius is not None:
        confidence[sound] = fixed_radius_confidence(tsne[sound], codes, params.radius, rng)
    else:
        # Artificial mixtures do not vote where the screening has sought the real ones.
        trust = np.full(len(codes), float(not screening.doublet_score.any()))
        if counts is not None and trust.any():
            trust = blendable(counts[sound], codes, batches[sound])
        # A cell at a cut through a continuum belongs where it is.
        groups = np.unique(
            found.get("coarse_clusters", found["clusters"])[sound], return_inverse=True
        )[1]
        confidence[sound] = adaptive_confidence(points[sound], groups, trust, rng)
    limits = params.model_dump(include={"cluster_min", "quantil", "quantil_max"})
    kept = sound.copy()
    kept[sound] = confidence[sound] >= thresholds(confidence[sound], codes, **limits)
    kept |= reason != screening.reason
    return Cleaned(
        confidence=confidence,
        tsne=tsne,
        umap=extended_map(umap, followed),
        kept=kept,
        reason=np.where(sound & ~kept, UNSURE, reason),
        neighbours=Neighbours(near.distances, fitted[near.indices]),
        **found,
    )


def _cluster(
    points: np.ndarray,
    fitted: np.ndarray,
    neighbours: Neighbours,
    counts: Matrix | None,
    batches: np.ndarray,
    params: CleanupParams,
    seed: int,
) -> dict[str, np.ndarray]:
    """The fields of ``Cleaned`` that describe clusters, for the ``fitted`` points."""
    is_plain = counts is None or params.resolution is not None
    usual = int(np.clip(len(points) // 10, 5, 50 if is_plain else 15))
    # As in scanpy, n_neighbors counts the cell itself.
    weights = umap_weights(neighbours.nearest((params.n_neighbors or usual) - 1))
    cut = partial(leiden, flavor=params.flavor, n_iterations=params.n_iterations, seed=seed)
    if counts is None:
        return {"clusters": cut(weights, resolution=params.resolution or _UNTESTED).astype(str)}
    rng, codes = np.random.default_rng(seed), pd.factorize(batches)[0]
    splitter = Splitter(
        points[fitted], weights, lambda a, b: weigh(counts, codes, fitted[a], fitted[b], rng)
    )
    if params.resolution is not None:
        clusters = cut(weights, resolution=params.resolution)
        supported = splitter.supported(clusters)[clusters]
        return {"clusters": clusters.astype(str), "supported": supported}
    levels = splitter.levels(partial(cut, resolution=1))
    return {
        "clusters": levels.default.astype(str),
        "fine_clusters": levels.fine.astype(str),
        "coarse_clusters": levels.coarse.astype(str),
        "supported": np.ones(len(fitted), bool),
    }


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
        completed[~known] = names[codes[nearest[range(len(nearest)), _commonest(codes[nearest])]]]
    return completed


def _commonest(votes: np.ndarray) -> np.ndarray:
    """The place of each row's commonest value; the earliest of them in a tie."""
    return (votes[:, :, None] == votes[:, None]).sum(2).argmax(1)
