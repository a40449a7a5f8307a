"""Whether a cluster of new cells is of a type that the reference lacks.

Another protocol makes every cluster odd, so most clues set a cluster beside the file's others:
those with other labels, and its siblings, which got the same one.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from cellweave.methods.supervised.heads import Heads

# Log odds for a unit of each clue, from python -m benchmarks.novelty.
WEIGHTS = {
    "very low logit": 2.08,
    "distance": -0.89,
    "unusual distance": 1.21,
    "distance for its type": 0.27,
    "towards a rival": 2.9,
    "markers lost": 0.57,
    "genes up": 2.05,
    "genes down": 2.33,
    "siblings": -0.25,
    "few cells": -0.76,
    "few clusters": -4.97,
    "constant": -2.59,
}
_LOW_LOGIT = 2
_ALIKE_BATCHES = 0.5
# A proportion below this, or of fewer molecules than these, is as good as none.
_FLOOR, _FLOOR_COUNTS = 5e-4, 3
_CHANGED_GENES, _MARKERS = 10, 15
_LEAST_DISTANCE = 5


class Clusters(NamedTuple):
    """Each one's cells and molecules; and means over its cells."""

    sizes: np.ndarray
    molecules: np.ndarray
    probabilities: np.ndarray
    # How far the network's best logit is below its usual one.
    oddness: np.ndarray
    proportions: np.ndarray
    expression: np.ndarray
    variance: np.ndarray
    # The share of its cells that each batch holds.
    batches: np.ndarray


def log_odds(clues: pd.DataFrame) -> np.ndarray:
    return clues[list(WEIGHTS)].to_numpy() @ list(WEIGHTS.values())


def clues_of(clusters: Clusters, heads: Heads) -> pd.DataFrame:
    types, sizes = clusters.probabilities.argmax(1), clusters.sizes
    # Clusters of other batches differ for that reason alone.
    mixes = normalize(clusters.batches)
    peers, same = mixes @ mixes.T > _ALIKE_BATCHES, types[:, None] == types
    siblings = same & peers
    # Each other type counts once, whatever its share of the file.
    others = (peers & ~same) / siblings.sum(1)

    def beyond_peers(values: np.ndarray, quantile: float) -> np.ndarray:
        return values - [np.quantile(values[row], quantile) for row in peers]

    def beyond_others(values: np.ndarray) -> np.ndarray:
        return values - [
            np.median(values[row > 0 if row.any() else own])
            for row, own in zip(others, peers, strict=True)
        ]

    residuals = clusters.expression - clusters.probabilities @ heads.centroids
    witnesses = others * sizes / (sizes + 10)
    offsets = witnesses @ residuals / (witnesses.sum(1, keepdims=True) + 0.5)
    error = clusters.variance / np.maximum(sizes - 1, 1)[:, None] + heads.errors[types]
    noise = (error / np.square(heads.spread)).sum(1)

    def distance(differences: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.log((np.square(differences).sum(1) - noise).clip(0) + _LEAST_DISTANCE)

    unusual = distance(heads.unusual(residuals - offsets), 0.8 * noise)
    centroids = heads.centroids / heads.spread
    gaps = np.array([np.sort(np.square(centroids - own).sum(1))[1] for own in centroids[types]])
    lost, up, down = _changes(clusters, heads.proportions, types, others)
    clues = {
        "very low logit": (clusters.oddness - _LOW_LOGIT).clip(0),
        "distance": beyond_others(distance(residuals / heads.spread, noise)),
        "unusual distance": beyond_peers(unusual, 0.25),
        "distance for its type": distance((residuals - offsets) / heads.spread, noise)
        - np.log(gaps + 1),
        "towards a rival": beyond_others(
            _towards_rival(clusters.expression - offsets, types, heads)
        ),
        "markers lost": lost,
        "genes up": beyond_peers(up, 0.5),
        "genes down": down - np.where(siblings, down, np.inf).min(1),
        "siblings": np.log(siblings @ sizes / sizes),
        "few cells": 1 / np.sqrt(sizes),
        "few clusters": 1 / peers.sum(1),
        "constant": 1.0,
    }
    return pd.DataFrame(clues)


def _towards_rival(expression: np.ndarray, types: np.ndarray, heads: Heads) -> np.ndarray:
    """From 0 at its type's centroid to 1 at the nearest other's, along their discriminant."""
    found = []
    for values, own in zip(expression, types, strict=True):
        lines = np.delete(heads.discriminant - heads.discriminant[own], own, 0)
        lengths = (lines * np.delete(heads.centroids - heads.centroids[own], own, 0)).sum(1)
        found.append((lines @ (values - heads.centroids[own]) / lengths.clip(1)).max())
    return np.clip(found, -1, 1)


def _changes(
    clusters: Clusters, proportions: np.ndarray, types: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of its type's markers that each cluster lacks; and its largest log folds."""
    found, expected = clusters.proportions, clusters.probabilities @ proportions
    floor = _FLOOR + _FLOOR_COUNTS / clusters.molecules.clip(1)[:, None]
    # A protocol's bias for a gene shows only in the clusters that express it.
    shown = (found + expected) / (found + expected + 2 * floor)
    bias = others @ (shown * np.log((found + floor) / (expected + floor))) / (others @ shown + 0.3)
    found = found * np.exp(-bias)
    folds, lost = np.sort(np.log((found + floor) / (expected + floor)), axis=1), []
    for values, own in zip(found + _FLOOR, types, strict=True):
        usual = proportions[own] + _FLOOR
        margins = np.log(usual / (np.delete(proportions, own, 0).max(0) + _FLOOR))
        markers = np.argsort(-margins)[:_MARKERS]
        margins = margins[markers].clip(0)
        lost.append(np.log(usual / values)[markers] @ margins / max(margins @ margins, 0.5))
    return (
        np.clip(lost, -1, 2),
        folds[:, -_CHANGED_GENES:].mean(1),
        -folds[:, :_CHANGED_GENES].mean(1),
    )
