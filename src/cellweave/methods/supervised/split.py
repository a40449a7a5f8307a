"""Which labelled cells to hold out."""

import numpy as np

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import UNLABELLED, without_unknown
from cellweave.training.minibatches import stratified_sample

_ENOUGH_BATCHES = 3


def usable_labels(labels: np.ndarray) -> np.ndarray:
    """The labels to train on, of two types or more."""
    labels = without_unknown(labels)
    types = np.setdiff1d(labels, [UNLABELLED])
    if len(types) < 2:
        raise InputError(
            f"Training needs cells of two types or more, and the labels give {listing(types)}. "
            "Set label_key to a column of cell types."
        )
    return labels


def hold_out(labels: np.ndarray, batches: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Flag about ``fraction`` of the cells, all of which are labelled.

    Whole batches are taken where there are enough, since new cells will come from a new batch.
    Otherwise it is that share of each type. Every type keeps cells to train on.
    """
    rng = np.random.default_rng(seed)
    classes, names = np.unique(labels, return_inverse=True)[1], np.unique(batches)
    sizes = np.bincount(classes)
    held = np.zeros(len(labels), bool)
    for name in rng.permutation(names) if len(names) >= _ENOUGH_BATCHES else ():
        wider = held | (batches == name)
        left = np.bincount(classes[~wider], minlength=len(sizes))
        if held.mean() < fraction and wider.mean() <= 0.5 and (left >= sizes / 4).all():
            held = wider
    # Batches that are tiny, or that lack most types, would test little.
    if held.mean() >= fraction / 2 and len(np.unique(classes[held])) > len(sizes) / 2:
        return held
    held[:] = True
    held[stratified_sample(classes, 1 - fraction, 1, rng)] = False
    return held


def named_batches(batches: np.ndarray, labels: np.ndarray, names: list[str]) -> np.ndarray:
    """Flag the cells of the batches that the user chose to hold out."""
    held = np.isin(batches, names)
    if len(absent := np.setdiff1d(names, batches)) or len(np.unique(labels[~held])) < 2:
        problem = (
            f"names {listing(absent)}" if len(absent) else "leaves under two types to train on"
        )
        raise InputError(
            f"supervised.test_batches {problem}. The labelled cells are in "
            f"{listing(np.unique(batches), 40)}."
        )
    return held
