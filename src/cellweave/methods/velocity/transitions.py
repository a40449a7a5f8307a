"""Transitions between labels that the user knows of. They score a result, and never shape it."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import UNLABELLED
from cellweave.data.record import labels_of
from cellweave.methods.velocity.graph import VelocityGraph
from cellweave.methods.velocity.layers import SPACE
from cellweave.methods.velocity.moment_table import dense


def known_transitions(
    named: list[list[str]] | None, stored: object, labels: np.ndarray
) -> np.ndarray:
    """Pairs of labels: those that are ``named``, or else those in a file's ``uns`` that fit."""
    if named is None:
        is_table = isinstance(stored, np.ndarray) and stored.shape[1:] == (2,)
        pairs = np.asarray(stored if is_table else []).astype(str).reshape(-1, 2)
        return pairs[np.isin(pairs, np.setdiff1d(labels, [UNLABELLED])).all(1)]
    return as_labelled([name for pair in named for name in pair], labels, "transitions").reshape(
        -1, 2
    )


def as_labelled(names: list[str], labels: np.ndarray, option: str) -> np.ndarray:
    """``names`` as the cells spell them, whatever their case and spacing."""
    have = np.setdiff1d(labels, [UNLABELLED])
    folded = pd.Series(have, list(map(_folded, have)))
    spelling = folded[~folded.index.duplicated(keep=False)]
    found = np.array([n if n in have else spelling.get(_folded(n), n) for n in names], str)
    if len(unknown := np.setdiff1d(found, have)):
        raise InputError(
            f"{option} names {listing(unknown)}, but the cells' labels are {listing(have, 20)}. "
            "Check the spelling, and label_key."
        )
    return found


def _folded(label: str) -> str:
    return " ".join(label.lower().split())


def score_transitions(cells: AnnData, graphs: dict[str, VelocityGraph]) -> pd.DataFrame:
    """Each transition's CBDir on the map and in the smoothing space, under each graph's prefix."""
    pairs = np.asarray(cells.uns.get("transitions", []), str).reshape(-1, 2)
    table, labels = pd.DataFrame(pairs, columns=["source", "target"]), labels_of(cells)
    for name, key in [("map", cells.uns["velocity_params"]["map"]), ("space", SPACE)]:
        for prefix, graph in graphs.items():
            scores = graph.cbdir(dense(cells.obsm[key]), labels, pairs.tolist())
            table[prefix + name] = np.array(scores, float)
    return table
