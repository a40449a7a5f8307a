"""A data set's reads and covariates, a few cells at a time in the form that the module takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.methods.splicing.module import Covariates, SplicingModule
from cellweave.methods.splicing.pairs import Pairs
from cellweave.nn.sparse import SparseCounts
from cellweave.training.minibatches import chunks

_CHUNK_READS = 500_000
_STRIDES = (0.7548776662, 0.5698402910)


def cells_holding(counts: sparse.csr_matrix, n_entries: int) -> int:
    """How many average cells have that many entries between them."""
    return n_entries * counts.shape[0] // (counts.nnz + 1)


@dataclass(frozen=True)
class Reads:
    """``columns`` holds the place in ``counts`` of each of the module's junctions, or -1."""

    module: SplicingModule
    counts: sparse.csr_matrix
    columns: np.ndarray
    categories: np.ndarray
    numbers: np.ndarray
    # Keeps the events whose fixed, evenly spread draw for a cell lies in this range.
    window: tuple[float, float] = (0, 1)
    # For the joint model: its genes' counts, and which of them the cells' file lacks.
    genes: sparse.csr_matrix | None = None
    missing_genes: np.ndarray | None = None

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, rows: np.ndarray) -> tuple[Pairs, Covariates]:
        device = self.module.device
        covariates = (torch.from_numpy(values).to(device) for values in self._covariates(rows))
        return self._pairs(rows, device), Covariates(*covariates)

    def on_host(self, rows: np.ndarray) -> tuple[Any, ...]:
        """Reads with an entry for every pair, and covariates: what ``assemble`` takes on a GPU."""
        pairs = self._pairs(rows, torch.device("cpu"))
        reads = pairs.matrix(pairs.reads, len(self.columns))
        return reads, *self._covariates(rows)

    def assemble(self, reads: SparseCounts, *covariates: Tensor) -> tuple[Pairs, Covariates]:
        return Pairs.padded(reads, self.module.events), Covariates(*covariates)

    def in_chunks(self, rows: np.ndarray, most: int = 1024) -> Iterator[tuple[Pairs, Covariates]]:
        size = cells_holding(self.counts, _CHUNK_READS)
        return (self[part] for part in chunks(rows, max(1, min(size, most))))

    def _covariates(self, rows: np.ndarray) -> list[np.ndarray]:
        if self.genes is None:
            return [self.categories[rows], self.numbers[rows]]
        counts = self.genes[rows].toarray()
        if self.missing_genes is not None and self.missing_genes.any():
            # They take the level of the average training cell.
            usual = np.expm1(self.module.get_buffer("gene_centre").cpu().numpy())
            scale = counts.sum(1, keepdims=True) / usual[~self.missing_genes].sum()
            counts[:, self.missing_genes] = scale * usual[self.missing_genes]
        return [self.categories[rows], self.numbers[rows], counts]

    def _pairs(self, rows: np.ndarray, device: torch.device) -> Pairs:
        counts = self.counts[rows]
        if self._selector is not None:
            counts = (counts @ self._selector).sorted_indices()
        if self.window != (0, 1):
            cells = np.repeat(rows, np.diff(counts.indptr))
            draws = (cells * _STRIDES[0] + self._events[counts.indices] * _STRIDES[1]) % 1
            counts.data *= (self.window[0] <= draws) & (draws < self.window[1])
            counts.eliminate_zeros()
        return Pairs.of(counts, self._events, device)

    @cached_property
    def _events(self) -> np.ndarray:
        return self.module.events.cpu().numpy()

    @cached_property
    def _selector(self) -> sparse.csr_matrix | None:
        if np.array_equal(self.columns, np.arange(self.counts.shape[1])):
            return None
        found = np.flatnonzero(self.columns >= 0)
        entries = np.ones(len(found), self.counts.dtype), (self.columns[found], found)
        return sparse.csr_matrix(entries, (self.counts.shape[1], len(self.columns)))
