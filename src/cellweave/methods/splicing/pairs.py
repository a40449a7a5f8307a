"""The observed pairs of cell and junction, which are all that the model computes on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.nn.sparse import SparseCounts


@dataclass(frozen=True)
class Pairs:
    """Pairs are sorted by cell and junction. A group is one cell's pairs of one event."""

    n_cells: int
    cells: Tensor
    junctions: Tensor
    groups: Tensor
    reads: Tensor
    # For each group.
    events: Tensor
    totals: Tensor
    # The pairs that have reads.
    filled: Tensor
    # Then the pairs end in unsorted ones without trials, and some groups have a total of 0.
    is_padded: bool = False

    @classmethod
    def of(cls, counts: sparse.csr_matrix, events: np.ndarray, device: torch.device) -> "Pairs":
        """``events`` numbers the columns' events in rising order. ``counts`` stores no zeros."""
        sizes = np.bincount(events)
        firsts = np.cumsum(sizes) - sizes
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        of_entry = events[counts.indices]
        is_first = np.diff(rows * len(sizes) + of_entry, prepend=-1) != 0
        starts = np.flatnonzero(is_first)
        observed = of_entry[starts]
        lengths = sizes[observed]
        shifts = np.cumsum(lengths) - lengths - firsts[observed]
        groups = np.repeat(np.arange(len(starts)), lengths)
        entry_groups = np.cumsum(is_first) - 1
        filled = counts.indices + shifts[entry_groups]
        reads = np.zeros(len(groups), np.float32)
        reads[filled] = counts.data
        totals = np.bincount(entry_groups, counts.data, len(starts)).astype(np.float32)
        cells, junctions = rows[starts][groups], np.arange(len(groups)) - shifts[groups]
        arrays = cells, junctions, groups, reads, observed, totals, filled
        tensors: list[Any] = [torch.from_numpy(array).to(device) for array in arrays]
        return cls(counts.shape[0], *tensors)

    @classmethod
    def padded(cls, reads: SparseCounts, events: Tensor) -> "Pairs":
        """From padded ``reads`` with an entry for every pair, also for those without a read.

        A group takes the number of its first pair, so that all the arrays have one fixed length.
        """
        slots = torch.arange(len(reads.values), device=events.device)
        observed = events.index_select(0, reads.columns)
        place_in_event = reads.columns - torch.searchsorted(events, observed)
        groups = slots - reads.unpadded(place_in_event)
        totals = torch.zeros_like(reads.values).scatter_add_(0, groups, reads.values)
        tensors = reads.rows, reads.columns, groups, reads.values, observed, totals, slots
        return cls(reads.shape[0], *tensors, is_padded=True)

    @cached_property
    def trials(self) -> Tensor:
        return self.totals.index_select(0, self.groups)

    @cached_property
    def psi(self) -> Tensor:
        psi = self.reads / self.trials
        return psi.nan_to_num_(0) if self.is_padded else psi

    @cached_property
    def starts(self) -> Tensor:
        """Where each cell's pairs begin."""
        return torch.searchsorted(self.cells, torch.arange(self.n_cells, device=self.cells.device))

    def by_cell(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.n_cells).scatter_add(0, self.cells, values)

    def by_group(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.totals)).scatter_add(0, self.groups, values)

    def matrix(
        self, values: Tensor, width: int, columns: Tensor | None = None
    ) -> sparse.csr_matrix:
        """Cells by junctions, or by other ``columns`` that are given for each pair."""
        columns = self.junctions if columns is None else columns
        starts = np.append(self.starts.cpu().numpy(), len(values))
        entries = values.cpu().numpy(), columns.cpu().numpy(), starts
        return sparse.csr_matrix(entries, (self.n_cells, width))
