"""How well unspliced counts foretell a change in spliced ones: the evidence for a direction."""

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from cellweave.methods.velocity.graph import unit
from cellweave.methods.velocity.moments import Scale
from cellweave.training.minibatches import chunks

_CAPTURE_ROUNDS = 4
_DEGREE = 4
_CHUNK_GENES = 128


def at_rest(spliced: np.ndarray, unspliced: np.ndarray) -> np.ndarray:
    """The unspliced levels that each gene's overall ratio would give."""
    return spliced * (unspliced.sum(0) / np.maximum(spliced.sum(0), 1e-12))


def even_capture(spliced: np.ndarray, unspliced: np.ndarray) -> np.ndarray:
    """``unspliced``, without the factor that all of a cell's genes share.

    Normalising each layer by its own total leaves one, which drifts along a lineage and would pass
    for a direction.
    """
    for _ in range(_CAPTURE_ROUNDS):
        expected = at_rest(spliced, unspliced)
        shared = ((expected * unspliced).sum(1) + 1e-12) / (np.square(expected).sum(1) + 1e-12)
        unspliced = unspliced / np.maximum(shared, 1e-3)[:, None]
    return unspliced


def surplus(spliced: np.ndarray, unspliced: np.ndarray) -> np.ndarray:
    """Genes by cells, at unit length: the unspliced level that no curve in spliced explains.

    A curve alone can as well come from a boost or from background counts. What is left is a loop:
    at one spliced level, more unspliced on the way up than on the way down.
    """
    levels, values = 2 * Scale.of(spliced).apply(spliced).T - 1, even_capture(spliced, unspliced).T
    left = []
    for genes in chunks(np.arange(len(levels)), _CHUNK_GENES):
        curves = np.linalg.qr(chebvander(levels[genes], _DEGREE).astype(np.float32)).Q
        left.append(values[genes] - (curves @ (curves.mT @ values[genes, :, None]))[..., 0])
    return unit(np.concatenate(left))


def leads(surplus: np.ndarray, directions: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Each gene's cosine between its ``surplus`` and its change along ``directions @ axes``."""
    sizes = np.sqrt(((directions.T @ directions @ axes) * axes).sum(0).clip(1e-12))
    return ((surplus @ directions) * axes.T).sum(1) / sizes
