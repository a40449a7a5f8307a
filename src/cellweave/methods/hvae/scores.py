"""How well an embedding mixes batches and conserves biology. Each score runs from 0 to 1.

A score that the data does not define is None.
"""

import numpy as np
from sklearn.metrics import normalized_mutual_info_score, silhouette_score

from cellweave.data.columns import UNLABELLED, rows_by_group
from cellweave.graph.clusters import kmeans
from cellweave.graph.neighbours import nearest_neighbours

NEIGHBOURS = 15
_MIN_GROUP = 2 * NEIGHBOURS

Scores = dict[str, float | None]


def score_embedding(
    embedding: np.ndarray, batches: np.ndarray, labels: np.ndarray, clusters: np.ndarray, seed: int
) -> Scores:
    """``clusters`` comes from ``clusters_within_batches`` on the uncorrected data."""
    scores: Scores = {
        "batch_mixing": batch_mixing(embedding, batches, labels),
        "batch_free_variance": batch_free_variance(embedding, batches),
        "structure_kept": structure_kept(embedding, batches, clusters),
    }
    known = labels != UNLABELLED
    return scores | label_scores(embedding[known], labels[known], seed)


def batch_mixing(
    embedding: np.ndarray, batches: np.ndarray, labels: np.ndarray, least: int = _MIN_GROUP
) -> float | None:
    """Neighbours from other batches, as a share of what perfect mixing would give.

    It is taken within each label, so a type that one batch alone has costs nothing.
    """
    ratios, sizes = [], []
    for members in rows_by_group(labels):
        _, own, counts = np.unique(batches[members], return_inverse=True, return_counts=True)
        if len(counts) > 1 and len(members) >= least:
            near = nearest_neighbours(embedding[members], min(NEIGHBOURS, len(members) // 2 - 1))
            observed = np.mean(own[near] != own[:, None])
            expected = np.mean(len(members) - counts[own]) / (len(members) - 1)
            ratios.append(min(1, observed / expected))
            sizes.append(len(members))
    return float(np.average(ratios, weights=sizes)) if ratios else None


def batch_free_variance(embedding: np.ndarray, batches: np.ndarray) -> float | None:
    """The share of the embedding's variance that the batches' means do not explain."""
    groups = rows_by_group(batches)
    total = embedding.var(0).sum()
    if len(groups) < 2 or total == 0:
        return None
    within = sum(len(members) * embedding[members].var(0).sum() for members in groups)
    return float(within / len(embedding) / total)


def clusters_within_batches(points: np.ndarray, batches: np.ndarray, seed: int) -> np.ndarray:
    """Clusters found in each batch alone, which no batch effect can have made."""
    clusters = np.zeros(len(points), int)
    for members in rows_by_group(batches):
        clusters[members] = kmeans(points[members], np.clip(len(members) // _MIN_GROUP, 1, 5), seed)
    return clusters


def structure_kept(
    embedding: np.ndarray, batches: np.ndarray, clusters: np.ndarray
) -> float | None:
    """The share of a cell's neighbours in its own batch that are in its own cluster."""
    agreement = [
        like_neighbours(embedding[members], clusters[members])
        for members in rows_by_group(batches)
        if np.ptp(clusters[members])
    ]
    return float(np.concatenate(agreement).mean()) if agreement else None


def label_scores(embedding: np.ndarray, labels: np.ndarray, seed: int) -> Scores:
    n_labels = len(np.unique(labels))
    if not 1 < n_labels < len(labels):
        return dict.fromkeys(("label_purity", "label_nmi", "label_silhouette"))
    clusters = kmeans(embedding, n_labels, seed)
    return {
        "label_purity": float(like_neighbours(embedding, labels).mean()),
        "label_nmi": float(normalized_mutual_info_score(labels, clusters)),
        "label_silhouette": float(silhouette_score(embedding, labels) + 1) / 2,
    }


def like_neighbours(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return (groups[nearest_neighbours(points, NEIGHBOURS)] == groups[:, None]).mean(1)
