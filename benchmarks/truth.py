"""Scores against known cell types. They share no code with the product's own."""

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.neighbors import kneighbors_graph

_NEIGHBOURS = 15
_FEW = 10


def purities(embedding: np.ndarray, cells: ad.AnnData) -> pd.Series:
    """The share of each type's neighbours that are its own kind, for types of 15 cells or more."""
    labels = cells.obs["label"].to_numpy(str)
    shares = _like_neighbours(embedding, labels).groupby(labels)
    return shares.mean()[shares.size() >= _NEIGHBOURS]


def mixings(embedding: np.ndarray, cells: ad.AnnData) -> pd.Series:
    """For each type with 10 cells in two batches: 1 if they mix as by chance, and 0 if not."""
    scores = {}
    for label, rows in cells.obs.groupby("label", observed=True).indices.items():
        batches = cells.obs["batch"].to_numpy(str)[rows]
        sizes = pd.Series(batches).value_counts()
        if (sizes >= _FEW).sum() > 1:
            chance = (sizes[sizes >= _FEW] - 1) / (len(rows) - 1)
            seen = _like_neighbours(embedding[rows], batches).groupby(batches).mean()
            scores[label] = min(1, ((1 - seen) / (1 - chance)).mean())
    return pd.Series(scores, dtype=float)


def types_found(clusters: np.ndarray, cells: ad.AnnData) -> pd.Series:
    """Each type's F1 if every cluster takes its commonest type, for types of 10 cells or more."""
    labels = pd.Series(cells.obs["label"].to_numpy(str))
    called = labels.groupby(clusters).transform(lambda members: members.mode()[0])
    names = labels.value_counts().loc[lambda sizes: sizes >= _FEW].index
    return pd.Series(f1_score(labels, called, labels=names, average=None), names)


def _like_neighbours(points: np.ndarray, groups: np.ndarray) -> pd.Series:
    near = kneighbors_graph(points, min(_NEIGHBOURS, len(points) - 1)).indices
    return pd.Series((groups[near.reshape(len(points), -1)] == groups[:, None]).mean(1))
