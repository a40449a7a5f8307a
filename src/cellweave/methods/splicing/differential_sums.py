"""Weighted sums of observed PSI for each label in each sample, a few events at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cellweave.data.large.row_chunks import row_chunks

_ENTRIES = 3_000_000
_DENSE = 100_000
_USUAL_CORRELATION = 0.3
_LEAST_CORRELATION = 0.02


class Groups(NamedTuple):
    """Each cell's label and sample as codes, the label -1 where it has none."""

    label: np.ndarray
    sample: np.ndarray
    n_labels: int
    n_samples: int


class Sums(NamedTuple):
    """Sums over the cells that observe each of some junctions.

    ``weight`` and ``psi`` are labels × samples × junctions; ``squares`` and ``cells`` are labels ×
    junctions. A cell's weight is the number of independent reads that its own are worth.
    """

    junctions: np.ndarray
    weight: np.ndarray
    psi: np.ndarray
    squares: np.ndarray
    cells: np.ndarray


def group_sums(
    counts: sparse.csr_matrix, events: np.ndarray, groups: Groups, wanted: np.ndarray
) -> Iterator[Sums]:
    """The sums for the junctions where ``wanted`` is true, which must be whole events."""
    entries = sum(chunk.getnnz(axis=0) for chunk in row_chunks(counts))
    blocks = (np.cumsum(np.bincount(events, entries * wanted)) // _ENTRIES)[events]
    # Taking any columns costs a pass over the matrix, so blocks are taken from bands of them.
    bands = blocks // math.ceil(math.sqrt(blocks.max() + 1))
    for band in np.unique(bands[wanted]):
        junctions = np.flatnonzero(wanted & (bands == band))
        reads = counts[:, junctions]
        for block in np.unique(blocks[junctions]):
            own = blocks[junctions] == block
            yield from _block_sums(reads[:, own], events, groups, junctions[own])


def _block_sums(
    counts: sparse.csr_matrix, events: np.ndarray, groups: Groups, junctions: np.ndarray
) -> Iterator[Sums]:
    labelled = np.flatnonzero(groups.label >= 0)
    label = groups.label[labelled]
    event = np.unique(events[junctions], return_inverse=True)[1]
    reads = counts[labelled].astype(np.float64)
    reads.eliminate_zeros()
    in_event = _members(event, int(event.max()) + 1)
    reads = reads.T.tocsr()
    reads.sum_duplicates()
    totals = in_event @ reads
    totals.sort_indices()
    pair = _pair_of_entries(reads, totals, event)
    psi = _like(reads, reads.data / totals.data[pair])
    del reads

    correlation = np.repeat(_correlation(psi, totals, in_event), np.diff(totals.indptr))
    weight = totals.data / (1 + np.maximum(totals.data - 1, 0) * correlation)
    weighted = psi.data * weight[pair]
    shape = groups.n_labels, groups.n_samples
    by_label = _members(label, groups.n_labels).T.tocsr()
    by_group = _members(label * shape[1] + groups.sample[labelled], shape[0] * shape[1]).T.tocsr()
    weights = _like(totals, weight) @ by_group
    cells = _like(totals, np.ones_like(weight)) @ by_label
    sums = _like(psi, weighted) @ by_group
    squares = _like(psi, weighted * psi.data) @ by_label
    del psi, totals, pair, correlation, weight, weighted

    step = max(_DENSE // by_group.shape[1], 1)
    for start in range(0, len(junctions), step):
        part = slice(start, start + step)
        yield Sums(
            junctions[part],
            weights[event[part]].toarray(order="F").T.reshape(*shape, -1),
            sums[part].toarray(order="F").T.reshape(*shape, -1),
            squares[part].toarray().T,
            cells[event[part]].toarray().T,
        )


def _correlation(
    psi: sparse.csr_matrix, totals: sparse.csr_matrix, in_event: sparse.csr_matrix
) -> np.ndarray:
    """How alike each event's reads are within a cell: 1 / (1 + concentration), by moments.

    It compares how often two reads differ when they are from one cell and when they are from any.
    """
    ones = np.ones(psi.shape[1])
    cells = np.diff(totals.indptr)
    within = cells - in_event @ (_like(psi, psi.data**2) @ ones)
    overall = 1 - in_event @ (psi @ ones) ** 2 / np.maximum(cells, 1) ** 2
    expected = overall * (_like(totals, np.maximum(1 - 1 / totals.data, 0)) @ ones)
    return np.clip((expected - within + _USUAL_CORRELATION) / (expected + 1), _LEAST_CORRELATION, 1)


def _pair_of_entries(
    reads: sparse.csr_matrix, totals: sparse.csr_matrix, event: np.ndarray
) -> np.ndarray:
    """For each entry of ``reads``, the place of its cell and event among those of ``totals``."""
    n_cells = np.int64(reads.shape[1])
    keys = np.repeat(np.arange(totals.shape[0]) * n_cells, np.diff(totals.indptr)) + totals.indices
    return np.searchsorted(keys, np.repeat(event * n_cells, np.diff(reads.indptr)) + reads.indices)


def _members(codes: np.ndarray, n_codes: int) -> sparse.csr_matrix:
    entries = np.ones(len(codes)), (codes, np.arange(len(codes)))
    return sparse.csr_matrix(entries, (n_codes, len(codes)))


def _like(matrix: sparse.csr_matrix, data: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((data, matrix.indices, matrix.indptr), matrix.shape)
