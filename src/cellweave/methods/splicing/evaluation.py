"""Judging a model: hidden events beside each junction's mean, and labels beside two controls."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from scipy import sparse
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from cellweave.data.columns import UNLABELLED, find_column, read_batches
from cellweave.data.junctions.layers import EVENT
from cellweave.data.large.streamed import columns_of
from cellweave.data.record import assemble, record_of
from cellweave.graph.maps import principal_components, sample_rows
from cellweave.methods.splicing.model import EDDISPLICE
from cellweave.methods.splicing.pairs import Pairs
from cellweave.methods.splicing.reads import cells_holding

TESTED_EVENTS = 1000
_HIDDEN_SHARE = 0.2
# A PSI from fewer reads is mostly noise; shallow data is scored on its deepest tenth.
_DEEP = 10
_SAMPLED_READS = 5_000_000
_FOLDS, _NEIGHBOURS, _COMPONENTS = 5, 15, 10


def sample_of(cells: AnnData, seed: int, covariates: Iterable[str] = ()) -> np.ndarray:
    """The rows that scores and maps are made on, for a model with categorical ``covariates``."""
    affordable = int(np.clip(cells_holding(cells.X, _SAMPLED_READS), 500, 3000))
    # In a smaller sample, many batches would be refused as a value for each cell.
    keys = [record_of(cells).get("batch_key"), *covariates]
    groups = (len(np.unique(read_batches(cells.obs, find_column(cells.obs, key)))) for key in keys)
    return sample_rows(cells.n_obs, seed, max(affordable, 2 * max(groups)))


def by_event(cells: AnnData, rows: np.ndarray) -> AnnData:
    """Those cells, with each event's junctions side by side."""
    order = np.argsort(pd.factorize(cells.var[EVENT])[0], kind="stable")
    counts = cells.X[rows][:, order].sorted_indices()
    return assemble(counts, cells.obs.iloc[rows], cells.var.iloc[order], {}, {})


def centred_psi(cells: AnnData) -> tuple[sparse.csr_matrix, np.ndarray]:
    """PSI less each junction's mean at the observed pairs, and those means. See ``by_event``."""
    pairs = _pairs(cells)
    junctions, psi = pairs.junctions.numpy(), pairs.psi.numpy()
    sums, sizes = (np.bincount(junctions, values, cells.n_vars) for values in (psi, None))
    means = np.where(sizes > 0, sums / np.maximum(sizes, 1), 0.5).astype(np.float32)
    return pairs.matrix(torch.from_numpy(psi - means[junctions]), cells.n_vars), means


def most_variable_events(cells: AnnData) -> AnnData:
    squares = np.asarray(centred_psi(cells)[0].power(2).sum(0)).ravel()
    events = pd.factorize(cells.var[EVENT])[0]
    kept = np.isin(events, np.argsort(-np.bincount(events, squares), kind="stable")[:TESTED_EVENTS])
    return assemble(columns_of(cells.X, kept), cells.obs, cells.var[kept], {}, {})


def hide_events(cells: AnnData, seed: int) -> tuple[AnnData, AnnData]:
    """The cells without a random fifth of their events, and with only those."""
    pairs, parts = _pairs(cells), []
    is_hidden = np.random.default_rng(seed).random(len(pairs.totals)) < _HIDDEN_SHARE
    for chosen in (~is_hidden, is_hidden):
        counts = cells.X.copy()
        counts.data *= chosen[pairs.groups[pairs.filled].numpy()]
        counts.eliminate_zeros()
        parts.append(assemble(counts, cells.obs, cells.var, {}, {}))
    return parts[0], parts[1]


def hidden_errors(model: EDDISPLICE, visible: AnnData, hidden: AnnData) -> dict[str, float] | None:
    """RMSE over the deep hidden pairs: the model's, and two that know nothing of the cell.

    Those are each junction's mean, and the model's average cell, which keeps the cell's batch.
    """
    pairs, columns = _pairs(hidden), model.genes.get_indexer(hidden.var_names)
    has_choice = hidden.var[EVENT].duplicated(keep=False).to_numpy()[pairs.junctions.numpy()]
    if not has_choice.any():
        return None
    least = min(_DEEP, int(np.quantile(pairs.trials.numpy()[has_choice], 0.9)))
    deep = has_choice & (pairs.trials >= least).numpy()
    cells, junctions, psi = (v.numpy()[deep] for v in (pairs.cells, pairs.junctions, pairs.psi))

    def predictions(position: np.ndarray | None) -> np.ndarray:
        start, parts = 0, []
        for decoded, _ in model.iter_psi(visible, at=position):
            at = slice(*np.searchsorted(cells, [start, start + len(decoded)]))
            parts.append(decoded[cells[at] - start, columns[junctions[at]]])
            start += len(decoded)
        return np.concatenate(parts)

    guesses = {
        "rmse": predictions(None),
        "junction_mean_rmse": centred_psi(visible)[1][junctions],
        "average_cell_rmse": predictions(model.get_latent_representation(visible).mean(0)),
    }
    squares = pd.DataFrame({name: (values - psi) ** 2 for name, values in guesses.items()})
    errors, by_cell = np.sqrt(squares.mean()), squares.groupby(cells).sum()
    gains = by_cell[errors.drop("rmse").idxmin()] - by_cell["rmse"]
    return errors.astype(float).to_dict() | {
        "gain_in_standard_errors": float(gains.sum() / (np.sqrt(np.square(gains).sum()) + 1e-12)),
        "pairs": len(psi),
        "cells": len(by_cell),
        "least_reads": least,
    }


def label_accuracy(points: np.ndarray, labels: np.ndarray) -> float | None:
    """Of 15 nearest neighbours in 5 folds, among the labels that have a cell for each fold."""
    names, sizes = np.unique(labels[labels != UNLABELLED], return_counts=True)
    usable = np.isin(labels, names[sizes >= _FOLDS])
    if np.count_nonzero(sizes >= _FOLDS) < 2:
        return None
    vote = KNeighborsClassifier(min(_NEIGHBOURS, usable.sum() // 2))
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return float(cross_val_score(vote, points[usable], labels[usable], cv=folds).mean())


def label_scores(
    cells: AnnData, embedding: np.ndarray, labels: np.ndarray, seed: int
) -> dict[str, float | None]:
    """Which events are observed follows expression, so the mask alone can name types too."""
    if (accuracy := label_accuracy(embedding, labels)) is None:
        return {}
    psi = centred_psi(cells)[0]
    mask = sparse.csr_matrix((np.ones_like(psi.data), psi.indices, psi.indptr), psi.shape)
    return {"latent": accuracy} | {
        name: label_accuracy(principal_components(table, seed, _COMPONENTS), labels)
        for name, table in [("psi_pca", psi), ("mask_pca", mask)]
    }


def _pairs(cells: AnnData) -> Pairs:
    return Pairs.of(cells.X, pd.factorize(cells.var[EVENT])[0], torch.device("cpu"))
