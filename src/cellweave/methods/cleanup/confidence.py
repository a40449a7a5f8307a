"""A cell's confidence: the share of the votes within a radius that go to its own cluster."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

from cellweave.data.columns import rows_by_group
from cellweave.graph.neighbours import find_neighbours

_MOST_VOTERS = 15_000
_LEAST_VOTERS_PER_CLUSTER = 50
_CHUNK_CELLS = 256

# Three in four of a cluster's cells reach a fifth of that cluster.
_REACH, _REACHING_CELLS = 0.2, 0.75
_LEAST_REACH = 5
# In a sparse place the radius grows until it holds this many cells, but to three times at most.
_QUORUM, _MOST_GROWTH = 4, 3.0
_NEAREST = 20

_BLENDS = 10_000
_BLEND_VOTES_PER_CELL = 1.5
_BLEND_SHARES = (0.3, 0.5)
# Centres closer than this many standard deviations may be parts of one population.
_LEAST_GAP = 6.0


class _Voters(NamedTuple):
    cells: np.ndarray
    weights: np.ndarray


def fixed_radius_confidence(
    points: np.ndarray, clusters: np.ndarray, radius: float, rng: np.random.Generator
) -> np.ndarray:
    """The published vote, except that no cell votes for itself."""
    radii = np.full(clusters.max() + 1, radius)
    own, total, _ = _votes(points, clusters, _voters(clusters, rng), radii, 1.0, points[:0])
    return _share(own, total)


def adaptive_confidence(
    points: np.ndarray, clusters: np.ndarray, blendable: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A vote within each cluster's own radius, in which artificial mixtures vote against.

    Real mixtures lie beside their like and often share a cluster, so they win a vote among real
    cells alone. ``blendable``, from 0 to 1, scales the votes against each cell.
    """
    # Distances come from dot products, which lose their digits far from the origin.
    points = points - points.mean(0)
    voters = _voters(clusters, rng)
    radii = np.array(
        [_radius(points[rows]) for rows in _sampled(rows_by_group(clusters), 500, rng)]
    )
    # A cluster of a cell or two has no spread of its own.
    radii = np.where(radii > 0, radii, np.median(radii[radii > 0]) if radii.any() else 0)
    blends = _blends(points, clusters, rng)
    own, total, against = _votes(points, clusters, voters, radii, _MOST_GROWTH, blends)
    # A loose cluster's radius takes in much of a dense one beside it, which outvotes even its core.
    contested = np.flatnonzero((own > 0) & (own < total))
    nearby = _share_of_nearest(points, clusters, voters, contested)
    total[contested] = np.minimum(total[contested], own[contested] / np.maximum(nearby, 1e-9))
    return _share(own, total + blendable * against * _BLEND_VOTES_PER_CELL * len(points) / _BLENDS)


def thresholds(
    confidence: np.ndarray,
    clusters: np.ndarray,
    *,
    cluster_min: float,
    quantil: float,
    quantil_max: float,
) -> np.ndarray:
    """The confidence that each cell needs: its cluster's quantile, between floor and ceiling."""
    quantiles = pd.Series(confidence).groupby(clusters).transform("quantile", quantil)
    return np.maximum(cluster_min, np.minimum(quantiles.to_numpy(), quantil_max))


def _share(own: np.ndarray, total: np.ndarray) -> np.ndarray:
    return np.minimum(1, np.divide(own, total, out=np.zeros_like(own), where=total > 0))


def _share_of_nearest(
    points: np.ndarray, clusters: np.ndarray, voters: _Voters, cells: np.ndarray
) -> np.ndarray:
    if not len(cells):
        return np.zeros(0)
    seats = find_neighbours(points[voters.cells], _NEAREST + 1, points[cells]).indices
    nearest = voters.cells[seats]
    weights = voters.weights[seats] * (nearest != cells[:, None])
    return _share((weights * (clusters[nearest] == clusters[cells, None])).sum(1), weights.sum(1))


def _sampled(groups: list[np.ndarray], most: int, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.permutation(rows)[:most] for rows in groups]


def _voters(clusters: np.ndarray, rng: np.random.Generator) -> _Voters:
    """All cells, or a sample of each cluster that is weighted to stand for it."""
    sizes = np.bincount(clusters)
    quotas = np.maximum(sizes * _MOST_VOTERS // len(clusters), _LEAST_VOTERS_PER_CLUSTER)
    groups = zip(rows_by_group(clusters), quotas, strict=True)
    cells = np.sort(np.concatenate([rng.permutation(rows)[:quota] for rows, quota in groups]))
    return _Voters(cells, np.maximum(1, sizes / quotas)[clusters[cells]])


def _radius(members: np.ndarray) -> float:
    rank = min(len(members) - 1, max(_LEAST_REACH, int(_REACH * len(members))))
    return np.quantile(np.sort(euclidean_distances(members))[:, rank], _REACHING_CELLS)


def _blends(points: np.ndarray, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random cells, each moved part of the way from its cluster to that of another random cell.

    Moving a cell keeps its noise. The average of two would have less, and be near every cell.
    """
    groups = rows_by_group(clusters)
    centres = np.stack([points[rows].mean(0) for rows in groups])
    gaps = euclidean_distances(centres)
    # Row g: the spread of cluster g along the line to each other centre, times that line's length.
    spreads = np.stack(
        [
            (points[rows] @ (centres - centre).T).std(0)
            for rows, centre in zip(_sampled(groups, 2000, rng), centres, strict=True)
        ]
    )
    apart = gaps**2 > _LEAST_GAP * (spreads + spreads.T) / 2
    moved, towards = rng.integers(len(points), size=(2, _BLENDS))
    usable = apart[clusters[moved], clusters[towards]]
    moved, towards = moved[usable], towards[usable]
    steps = centres[clusters[towards]] - centres[clusters[moved]]
    return points[moved] + rng.uniform(*_BLEND_SHARES, (len(moved), 1)) * steps


def _votes(
    points: np.ndarray,
    clusters: np.ndarray,
    voters: _Voters,
    radii: np.ndarray,
    most_growth: float,
    blends: np.ndarray,
) -> np.ndarray:
    """Rows: the votes of each cell's own cluster, of all cells, and of the blends.

    Votes are counted a chunk at a time and never listed, so memory does not depend on the radius.
    """
    n_voters = len(voters.cells)
    others = np.vstack([points[voters.cells], blends]).astype(points.dtype)
    # One product then gives |b|² - 2a·b, which is the squared distance less |a|².
    others = np.column_stack([-2 * others, np.square(others).sum(1)]).T
    seat = np.full(len(points), -1)
    seat[voters.cells] = np.arange(n_voters)
    votes = np.empty((3, len(points)))
    for cluster, rows in enumerate(rows_by_group(clusters)):
        weights = np.zeros((others.shape[1], 3), np.float32)
        weights[:n_voters, 0] = voters.weights * (clusters[voters.cells] == cluster)
        weights[:n_voters, 1] = voters.weights
        weights[n_voters:, 2] = 1
        for cells in np.array_split(rows, -(-len(rows) // _CHUNK_CELLS)):
            norms = np.square(points[cells]).sum(1, keepdims=True)
            partial = np.column_stack([points[cells], np.ones_like(norms)]) @ others
            voting = np.flatnonzero(seat[cells] >= 0)
            partial[voting, seat[cells[voting]]] = np.inf
            # The margin lets identical cells reach each other despite rounding.
            margin = 30 * np.finfo(partial.dtype).eps * norms
            limit = (radii[cluster] ** 2 - norms + margin).astype(partial.dtype)
            tally = (partial <= limit) @ weights
            lonely = tally[:, 1] < _QUORUM * voters.weights.max()
            if most_growth > 1 and lonely.any():
                rank = min(_QUORUM, n_voters - 1) - 1
                needed = np.partition(partial[lonely, :n_voters], rank)[:, [rank]]
                widest = limit[lonely] + (most_growth**2 - 1) * radii[cluster] ** 2
                tally[lonely] = (partial[lonely] <= needed.clip(limit[lonely], widest)) @ weights
            votes[:, cells] = tally.T
    return votes
