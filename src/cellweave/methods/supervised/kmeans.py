"""How well the embedding labels new cells if only a few cells of each cluster are looked at."""

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, silhouette_score
from sklearn.neighbors import KNeighborsClassifier

from cellweave.data.columns import rows_by_group
from cellweave.graph.clusters import kmeans

_CLUSTERS_PER_TYPE = (1, 2, 50, 60)
_LOOKED_AT = 50
_NEIGHBOURS = 30
_MOST_CELLS = 20_000
_SILHOUETTE_CELLS = 3000


def score_kmeans(
    embedding: np.ndarray,
    labels: np.ndarray,
    test_embedding: np.ndarray,
    test_labels: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """One row for each number of clusters that the training cells allow."""
    rng = np.random.default_rng(seed)
    counts = [n * len(np.unique(labels)) for n in _CLUSTERS_PER_TYPE]
    sample = rng.permutation(len(labels))[:_MOST_CELLS]
    embedding, labels = embedding[sample], labels[sample]
    rows = []
    for k in (k for k in counts if k <= len(labels)):
        clusters = kmeans(embedding, k, seed, restarts=1)
        pseudo, used = labels.copy(), 0
        for members in rows_by_group(clusters):
            # The cells are shuffled, so a cluster's first are a random draw.
            names, votes = np.unique(labels[members[:_LOOKED_AT]], return_counts=True)
            pseudo[members], used = names[votes.argmax()], used + int(votes.sum())
        voter = KNeighborsClassifier(min(_NEIGHBOURS, len(labels))).fit(embedding, pseudo)
        predicted = voter.predict(test_embedding)
        rows.append(
            {
                "clusters": k,
                "labels_used": used,
                "accuracy": np.mean(predicted == test_labels),
                "weighted_f1": f1_score(test_labels, predicted, average="weighted"),
                "cluster_silhouette": _silhouette(embedding, clusters),
                "pseudo_label_silhouette": _silhouette(embedding, pseudo),
                "label_silhouette": _silhouette(test_embedding, test_labels),
            }
        )
    return pd.DataFrame(rows)


def _silhouette(points: np.ndarray, groups: np.ndarray) -> float:
    stride = -(-len(points) // _SILHOUETTE_CELLS)
    points, groups = points[::stride], groups[::stride]
    defined = 1 < len(np.unique(groups)) < len(groups)
    return float(silhouette_score(points, groups)) if defined else np.nan
