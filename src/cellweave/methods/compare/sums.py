"""Raw counts summed by group and sample, in one pass over the cells."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.data.counts import Counts
from cellweave.data.gene_identity import symbols_of
from cellweave.data.genes import counts_of, gene_names
from cellweave.data.large.streamed import blocks_of


class Sums(NamedTuple):
    # Groups by samples by genes.
    counts: np.ndarray
    # Each gene's symbol, by its name.
    symbols: pd.Series

    def per_million(self, group: int) -> np.ndarray:
        return 1e6 * self.counts[group] / self.counts[group].sum(1, keepdims=True).clip(1)


def sum_counts(
    counts: Counts, groups: np.ndarray, samples: np.ndarray, shape: tuple[int, int]
) -> Sums:
    """``groups`` and ``samples`` are each cell's codes. A group of -1 leaves it out."""
    genes, cells = gene_names(counts.var), np.flatnonzero(groups >= 0)
    places = groups[cells] * shape[1] + samples[cells], cells
    members = sparse.csc_matrix((np.ones(len(cells)), places), (shape[0] * shape[1], len(groups)))
    sums, start = np.zeros((members.shape[0], counts.matrix.shape[1])), 0
    for block in blocks_of(counts.matrix):
        part = (members[:, start : start + block.shape[0]].tocsr() @ block).tocoo()
        sums[part.coords] += part.data
        start += block.shape[0]
    table = np.empty((*shape, len(genes)), np.float32)
    for group, part in enumerate(np.split(sums, shape[0])):
        table[group] = (
            counts_of(sparse.csr_matrix(part), counts.var, genes).tocsr().toarray().round()
        )
    symbols = symbols_of(genes, counts.var)
    return Sums(table, symbols)
