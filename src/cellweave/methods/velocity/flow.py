"""A rough direction of travel for each cell, pooled over genes and neighbours.

One gene's phase portrait often fits as well backwards as forwards. The steady-state velocity of all
genes together does not, and its part along the cells' own manifold tells each gene which way to go.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.moment_table import MomentTable
from cellweave.training.minibatches import chunks

_COMPONENTS = 20
_WIDE, _NARROW = 100, 30
_CHUNK_CELLS = 1024


class Flow(NamedTuple):
    """``directions @ loadings`` is cells by genes, and has unit spread in each gene."""

    directions: np.ndarray
    loadings: np.ndarray


def rough_flow(table: MomentTable, sample: np.ndarray, slope: np.ndarray, seed: int) -> Flow:
    """``sample`` holds the scaled moments of some cells; the others follow their neighbours."""
    unspliced, spliced = sample[:, 0], sample[:, 1]
    centred = spliced - spliced.mean(0)
    axes = randomized_svd(centred, min(_COMPONENTS, *centred.shape), random_state=seed)[2]
    points = spliced @ axes.T
    velocity = (unspliced - slope * spliced) @ axes.T
    wide = find_neighbours(points, int(np.clip(len(points) // 10, 5, _WIDE)), points).indices
    around = points[wide] - points[wide].mean(1, keepdims=True)
    covariance = around.mT @ around
    covariance /= np.linalg.norm(covariance, axis=(1, 2), keepdims=True) + 1e-12
    along = (covariance @ velocity[wide].mean(1)[..., None])[..., 0]

    parts = []
    for rows in chunks(np.arange(len(table)), _CHUNK_CELLS):
        cells = table[rows][:, 1].cpu().numpy() @ axes.T
        near = find_neighbours(points, min(_NARROW, wide.shape[1]), cells).indices
        parts.append(along[near].mean(1))
    directions = np.concatenate(parts)
    spread = np.sqrt(((np.cov(directions.T).reshape(len(axes), -1) @ axes) * axes).sum(0).clip(0))
    return Flow(directions, (axes / (spread + 1e-12)).astype(np.float32))
