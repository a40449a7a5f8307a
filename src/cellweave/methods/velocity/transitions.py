"""Transitions between labels that the user knows of. They score a result, and never shape it."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.errors import InputError, listing
from cellweave.inputs.columns import UNLABELLED
from cellweave.inputs.record import RECORD, labels_of
from cellweave.methods.velocity.graph import VelocityGraph, stored_neighbours
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.preparation import SPACE
from cellweave.methods.velocity.steady_state import steady_state_velocity


def known_transitions(
    named: list[list[str]] | None, stored: object, labels: np.ndarray
) -> np.ndarray:
    """Pairs of labels: those that are ``named``, or else those in a file's ``uns`` that fit."""
    have = np.setdiff1d(labels, [UNLABELLED])
    if named is None:
        is_table = isinstance(stored, np.ndarray) and stored.shape[1:] == (2,)
        pairs = np.asarray(stored if is_table else []).astype(str).reshape(-1, 2)
        return pairs[np.isin(pairs, have).all(1)]
    folded = pd.Series(have, np.char.lower(have))
    spelling = folded[~folded.index.duplicated(keep=False)]
    pairs = np.array(
        [name if name in have else spelling.get(name.lower(), name) for p in named for name in p],
        str,
    ).reshape(-1, 2)
    if len(unknown := np.setdiff1d(pairs, have)):
        raise InputError(
            f"transitions names {listing(unknown)}, but the cells' labels are {listing(have, 20)}. "
            "Check the spelling, and label_key."
        )
    return pairs


def score_transitions(cells: AnnData) -> pd.DataFrame:
    """Each transition's CBDir, on the map and in the smoothing space, beside the baseline's."""
    pairs = np.asarray(cells.uns[RECORD].get("transitions", []), str).reshape(-1, 2).tolist()
    table = pd.DataFrame(pairs, columns=["source", "target"])
    if not pairs:
        return table
    spliced, neighbours = cells.layers["Ms"], stored_neighbours(cells.obsp["distances"])
    layouts = {"map": cells.uns["velocity_params"]["map"], "space": SPACE}
    baseline = steady_state_velocity(spliced, cells.layers["Mu"])
    for prefix, velocity in [("", cells.layers["velocity"]), ("steady_state_", baseline)]:
        graph = VelocityGraph.of(velocity, spliced, neighbours)
        for name, key in layouts.items():
            table[prefix + name] = graph.cbdir(dense(cells.obsm[key]), labels_of(cells), pairs)
    return table
