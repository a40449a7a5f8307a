"""A rough direction of travel for each cell, pooled over genes and neighbours.

One gene's phase portrait often fits as well backwards as forwards, and in real tissue so do all the
genes of one neighbourhood. So each connected group of cells is taken to flow outwards from one
start, except where a neighbourhood's own evidence is strong, as it is on a cycle.
"""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from cellweave.data.columns import rows_by_group
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.graph import VelocityGraph, unit
from cellweave.methods.velocity.guidance import Hints
from cellweave.methods.velocity.lead import leads, surplus
from cellweave.methods.velocity.manifold import Manifold, connected_groups
from cellweave.methods.velocity.moment_table import MomentTable
from cellweave.methods.velocity.steady_state import steady_state_velocity
from cellweave.training.minibatches import chunks

_COMPONENTS = 20
_STARTS = 30
# In units of lead: a start midway between two ends needs this much more than one at an end.
_INNER_START = 0.1
# Also in units of lead, for gene diversity that falls all the way: about what noise can give.
_DIVERSITY = 0.05
# Between these cosines of a neighbourhood's velocity with its own part along the manifold.
_OWN_EVIDENCE = 0.3, 0.6
_STAGE_WEIGHT = 3
_FOLLOWED = 10
_CHUNK_CELLS = 4096


class Flow(NamedTuple):
    """``directions @ loadings`` is cells by genes."""

    directions: np.ndarray
    loadings: np.ndarray


def rough_flow(spliced: np.ndarray, unspliced: np.ndarray, hints: Hints, seed: int) -> Flow:
    """From the scaled moments of a few thousand cells at most. Its loadings are orthonormal."""
    centred = spliced - spliced.mean(0)
    axes = randomized_svd(centred, min(_COMPONENTS, *centred.shape), random_state=seed)[2]
    points, velocity = spliced @ axes.T, steady_state_velocity(spliced, unspliced)
    directions = np.empty_like(points)
    for rows in rows_by_group(connected_groups(points)):
        manifold, (stages, diversity) = Manifold(points[rows]), hints.of(rows)
        average = manifold.average
        local = average @ manifold.along(velocity[rows] @ axes.T)
        agreement = average @ (unit(average @ velocity[rows]) * unit(local @ axes)).sum(1)
        trust = np.interp(agreement, _OWN_EVIDENCE, [0, 1])[:, None]
        if np.ptp(stages):
            outward = manifold.outward(stages.max() - stages)
            outward = unit(outward + _STAGE_WEIGHT * manifold.uphill(stages))
            # A cycle comes back to its root.
            if not VelocityGraph.of(local @ axes, spliced[rows], manifold.near).is_cycle():
                trust *= (outward * local).sum(1, keepdims=True) > 0
        else:
            loops = surplus(average @ spliced[rows], average @ unspliced[rows])
            outward = manifold.outward(_likeliest_start(manifold, loops, axes, diversity, seed))
        speed = np.sqrt(np.square(local).sum(1).mean())
        directions[rows] = trust * local + (1 - trust) * speed * outward
    return Flow(directions, axes)


def extended_flow(flow: Flow, spliced: np.ndarray, table: MomentTable) -> Flow:
    """For all of ``table``, whose cells follow their neighbours; with unit spread in each gene."""
    axes, parts = flow.loadings, []
    points = spliced @ axes.T
    for rows in chunks(np.arange(len(table)), _CHUNK_CELLS):
        cells = table[rows][:, 1].cpu().numpy() @ axes.T
        parts.append(flow.directions[find_neighbours(points, _FOLLOWED, cells).indices].mean(1))
    directions = np.concatenate(parts)
    spread = np.sqrt(((np.cov(directions.T).reshape(len(axes), -1) @ axes) * axes).sum(0).clip(0))
    return Flow(directions, (axes / (spread + 1e-12)).astype(np.float32))


def _likeliest_start(
    manifold: Manifold, loops: np.ndarray, axes: np.ndarray, diversity: np.ndarray, seed: int
) -> np.ndarray:
    """Weights on the cells: the neighbourhood from which unspliced leads spliced the best."""
    points = manifold.points
    n_starts = min(_STARTS, -(-len(np.unique(points, axis=0)) // 3))
    centres = KMeans(n_starts, random_state=seed).fit(points).cluster_centers_
    starts = np.unique(find_neighbours(points, 1, centres).indices)
    candidates = manifold.average[starts].sign().toarray().astype(np.float64)
    diversity = manifold.average @ diversity
    scores = -_INNER_START * _innerness(manifold.resistances(candidates))
    for number, sources in enumerate(candidates):
        time = manifold.potential(sources)
        falling = -unit(time - time.mean()) @ unit(diversity - diversity.mean())
        scores[number] += leads(loops, manifold.rate(time), axes).mean() + _DIVERSITY * falling
    return candidates[scores.argmax()]


def _innerness(apart: np.ndarray) -> np.ndarray:
    """From 0 for a place at an end, to 1 for one midway along the longest path."""
    first, second = apart[:, :, None], apart[:, None]
    detour = first + second - apart
    return 2 * (np.minimum(first, second) - detour).max((1, 2)) / (apart.max() or 1)
