"""Transitions between labels that the user knows of. They score a result, and never shape it."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import UNLABELLED
from cellweave.data.record import labels_of
from cellweave.methods.velocity.gene_layers import SPACE
from cellweave.methods.velocity.graph import VelocityGraph
from cellweave.methods.velocity.moment_table import dense


def known_transitions(
    named: list[list[str]] | None, stored: object, labels: np.ndarray
) -> np.ndarray:
    """Pairs of labels: those that are ``named``, or else those in a file's ``uns`` that fit."""
    have = np.setdiff1d(labels, [UNLABELLED])
    if named is None:
        is_table = isinstance(stored, np.ndarray) and stored.shape[1:] == (2,)
        pairs = np.asarray(stored if is_table else []).astype(str).reshape(-1, 2)
        return pairs[np.isin(pairs, have).all(1)]
    folded = pd.Series(have, list(map(_folded, have)))
    spelling = folded[~folded.index.duplicated(keep=False)]
    pairs = np.array(
        [name if name in have else spelling.get(_folded(name), name) for p in named for name in p],
        str,
    ).reshape(-1, 2)
    if len(unknown := np.setdiff1d(pairs, have)):
        raise InputError(
            f"transitions names {listing(unknown)}, but the cells' labels are {listing(have, 20)}. "
            "Check the spelling, and label_key."
        )
    return pairs


def _folded(label: str) -> str:
    return " ".join(label.lower().split())


def score_transitions(
    cells: AnnData, rows: np.ndarray, fitted: VelocityGraph, baseline: VelocityGraph
) -> pd.DataFrame:
    """Each transition's CBDir among ``rows``, on the map and in the smoothing space."""
    pairs = np.asarray(cells.uns.get("transitions", []), str).reshape(-1, 2).tolist()
    table, labels = pd.DataFrame(pairs, columns=["source", "target"]), labels_of(cells)[rows]
    for name, key in [("map", cells.uns["velocity_params"]["map"]), ("space", SPACE)]:
        for column, graph in [(name, fitted), (f"steady_state_{name}", baseline)]:
            table[column] = graph.cbdir(dense(cells.obsm[key])[rows], labels, pairs)
    return table
