"""Whether the counts show kinetics, and where, against a null that keeps the neighbours.

In the null, each gene's unspliced counts follow its spliced ones at a fixed ratio, and the cells'
departures from that are dealt out again.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.data.columns import rows_by_group
from cellweave.graph.neighbours import Neighbours
from cellweave.methods.velocity.flow import Flow
from cellweave.methods.velocity.graph import unit
from cellweave.methods.velocity.lead import at_rest, even_capture, leads, surplus


class Kinetics:
    """Some cells' normalised counts, smoothed by ``average``, beside their null."""

    def __init__(
        self, spliced: np.ndarray, unspliced: np.ndarray, average: sparse.csr_matrix, seed: int
    ) -> None:
        self._average = average
        self._near = average @ spliced, average @ unspliced
        # Between the two layers of single cells, beyond their neighbours'.
        self.own_coupling = _cosine(spliced - self._near[0], unspliced - self._near[1])
        self._level = average @ self._near[0]
        resting = at_rest(self._level, unspliced)
        null = resting + np.random.default_rng(seed).permutation(unspliced - resting)
        real = average @ self._near[1]
        tops = real.max(0).clip(1e-12)
        self._level /= self._level.max(0).clip(1e-12)
        self._versions = real / tops, average @ (average @ null) / tops

    def departure(self) -> float:
        """How many times further from a steady state than the null the median gene is."""
        evened = (even_capture(self._level, version) for version in self._versions)
        real, null = ((values - at_rest(self._level, values)).var(0) for values in evened)
        return float(np.median(real / (null + 1e-12)))

    def coupling(self, around: Neighbours) -> float:
        """The median cell's cosine between the two layers' differences from the cells ``around``.

        Boundaries between types, which a shuffle within types keeps, hardly move a median.
        """
        mean = around.matrix(np.full(around.indices.shape, 1 / around.indices.shape[1], np.float32))
        return _cosine(*(self._average @ near - mean @ near for near in self._near))

    def leads(self, tested: list[tuple[np.ndarray, Flow]], groups: np.ndarray) -> pd.DataFrame:
        """For each group and then for all cells: the genes' mean lead, and its z score.

        ``tested`` pairs the columns of some genes with a flow that was found without them.
        """
        members = [*rows_by_group(groups), np.arange(len(groups))]
        found = np.empty((2, len(members), self._level.shape[1]))
        for number, version in enumerate(self._versions):
            loops = surplus(self._level, version)
            for genes, (directions, loadings) in tested:
                for place, rows in enumerate(members):
                    own = unit(loops[np.ix_(genes, rows)])
                    found[number, place, genes] = leads(own, directions[rows], loadings)
        real, null = found.mean(-1)
        return pd.DataFrame(
            {
                "group": [*(groups[rows[0]] for rows in members[:-1]), "all"],
                "cells": list(map(len, members)),
                # The null can take from a lead, but not add to it.
                "lead": real - np.clip(null, np.minimum(real, 0), np.maximum(real, 0)),
                "z": real * np.sqrt(found.shape[-1]) / (found[0].std(-1) + 1e-12),
            }
        )


def _cosine(spliced: np.ndarray, unspliced: np.ndarray) -> float:
    """The median cell's, with every gene on one scale."""
    return float(np.median((unit(unit(spliced.T).T) * unit(unit(unspliced.T).T)).sum(1)))
