"""Permutation scores: how much worse a gene fits once its layers are shuffled within a type."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from cellweave.core.errors import InputError
from cellweave.data.columns import UNLABELLED, read_labels, require_column, rows_by_group
from cellweave.data.record import assemble
from cellweave.methods.velocity.layers import require_tables
from cellweave.methods.velocity.moment_table import MomentTable, dense
from cellweave.training.minibatches import chunks

# A score is on the scale of a t test of this many cells, whatever its type's size.
_TESTED_CELLS = 200
_CHUNK_CELLS = 256


def shuffled_within(table: MomentTable, groups: list[np.ndarray], seed: int) -> MomentTable:
    """Each gene of each layer is shuffled on its own."""
    rng = np.random.default_rng(seed)
    layers = [np.array(dense(layer)) for layer in (table.unspliced, table.spliced)]
    for rows in groups:
        # In the order of their values, so that the order of the rows changes nothing.
        for layer in layers:
            layer[rows] = rng.permuted(np.sort(layer[rows], axis=0), axis=0)
    return replace(table, unspliced=layers[0], spliced=layers[1])


def permutation_scores(
    real: MomentTable, shuffled: MomentTable, groups: list[np.ndarray]
) -> np.ndarray:
    """Genes by groups. Every cell counts, and a group of one cell scores 0."""
    scores = []
    for rows in groups:
        (mean, variance), (worse, its_variance) = (_errors(t, rows) for t in (real, shuffled))
        degrees = min(len(rows), _TESTED_CELLS) * (len(rows) - 1) / len(rows)
        scores.append((worse - mean) * np.sqrt(degrees / (variance + its_variance + 1e-12)))
    return np.stack(scores, 1)


@torch.no_grad()
def _errors(table: MomentTable, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each gene's absolute error, at the cells' posterior means."""
    sums = np.zeros((2, len(table.columns)))
    for part in chunks(rows, _CHUNK_CELLS):
        moments = table[part]
        fit = table.module.decode(table.module.encode(moments).mean).fit()
        error = (fit - moments).abs().sum(-2).cpu().numpy().astype(np.float64)
        sums += error.sum(0), np.square(error).sum(0)
    mean, square = sums / len(rows)
    return mean, (square - mean**2).clip(0)


def permuted(
    cells: AnnData, table: MomentTable, layers: list[str], labels_key: str, seed: int
) -> tuple[pd.DataFrame, AnnData]:
    """Scores by the number of each gene that the cells have, and the cells shuffled by type."""
    labels = read_labels(cells.obs, labels_key, "labels_key")
    groups = [rows for rows in rows_by_group(labels) if labels[rows[0]] != UNLABELLED]
    if not groups:
        raise InputError(f"Column {labels_key!r} holds no labels.")
    require_tables(2, *table.spliced.shape)
    shuffled = shuffled_within(table, groups, seed)
    types = require_column(cells.obs, labels_key, "labels_key").iloc[[rows[0] for rows in groups]]
    scores = pd.DataFrame(permutation_scores(table, shuffled, groups), columns=types.tolist())
    result = assemble(cells.X, cells.obs, cells.var, dict(cells.obsm), {})
    matrices = dict(zip(layers, (shuffled.spliced, shuffled.unspliced), strict=True))
    result.X = matrices.pop("X", result.X)
    result.layers.update(matrices)
    return scores[table.columns >= 0], result
