"""Getting minibatches to a GPU, in a few fixed shapes and without making the host wait."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.nn.sparse import SparseCounts
from cellweave.training.minibatches import chunks
from cellweave.training.objective import StagedObjective, Terms

logger = logging.getLogger(__name__)

# Of a GPU's free memory. Joining the chunks takes twice this, and the steps need room too.
_RESIDENT_SHARE = 0.35
_SAMPLED_CELLS = 256
_CHUNK_BYTES = 2**26


class Request(NamedTuple):
    """What the host sends for a step, and the number of entries that counts are padded to."""

    arrays: list[np.ndarray]
    capacity: int


class Loader:
    """Reads each minibatch on the host, and sends it sparse while the GPU is on the one before."""

    def __init__(self, objective: StagedObjective) -> None:
        self.objective = objective
        first = objective.read(np.arange(1))[0]
        self._width = first.shape[1] if sparse.issparse(first) else None
        self._queued: deque[torch.cuda.Event] = deque()

    def __call__(self, cells: np.ndarray, step: int) -> Terms:
        self.objective.prepare(step)
        arrays, capacity = self.request(cells)
        minibatch = self.collect([self.upload(array) for array in arrays], capacity)
        return self.objective.loss(*minibatch, *self.objective.factors(step))

    def request(self, cells: np.ndarray) -> Request:
        """The host's part."""
        self._keep_one_step_ahead()
        entries, rows = _read(self.objective, cells)
        if not entries:
            return Request(rows, 0)
        capacity = bucket(len(entries[0]))
        padded = [np.resize(array, capacity) for array in entries]
        return Request([*padded, _firsts(rows[0]), *rows], capacity)

    def collect(self, tensors: Sequence[Tensor], capacity: int) -> Sequence[Any]:
        """The GPU's part: the minibatch, from the uploaded request."""
        if self._width is None:
            return self.objective.assemble(*tensors)
        columns, values, firsts, lengths, *rest = tensors
        counts = SparseCounts.padded(columns, values, firsts, lengths, self._width, capacity)
        return self.objective.assemble(counts, *rest)

    def upload(self, array: np.ndarray, into: Tensor | None = None) -> Tensor:
        source = torch.from_numpy(np.ascontiguousarray(array))
        into = torch.empty_like(source, device=self.objective.device) if into is None else into
        # torch does not reuse pinned memory until the copy from it is done.
        return into.copy_(source.pin_memory() if into.is_cuda else source, non_blocking=True)

    def _keep_one_step_ahead(self) -> None:
        """A host that ran further ahead would only fill its pinned memory."""
        if self.objective.device.type == "cuda":
            self._queued.append(torch.cuda.current_stream(self.objective.device).record_event())
            if len(self._queued) > 1:
                self._queued.popleft().synchronize()


class ResidentLoader(Loader):
    """Keeps every cell on the GPU, counts as CSR, so that a step sends only the cells' numbers."""

    def __init__(self, objective: StagedObjective) -> None:
        super().__init__(objective)
        size, parts = max(1, int(_CHUNK_BYTES / _bytes_per_cell(objective))), []
        for cells in chunks(np.arange(objective.n_cells), size):
            entries, rows = _read(objective, cells)
            parts.append([torch.from_numpy(a).to(objective.device) for a in (*entries, *rows)])
        self._entries, self._rows = [], [torch.cat(part) for part in zip(*parts, strict=True)]
        if self._width is not None:
            columns, values, lengths, *rest = self._rows
            # Padding needs an entry to point at.
            self._entries = [v if len(v) else v.new_zeros(1) for v in (columns, values)]
            self._rows = [_firsts(lengths), lengths, *rest]
            self._lengths = lengths.cpu().numpy()

    def request(self, cells: np.ndarray) -> Request:
        capacity = bucket(int(self._lengths[cells].sum())) if self._entries else 0
        return Request([cells.astype(np.int64, copy=False)], capacity)

    def collect(self, tensors: Sequence[Tensor], capacity: int) -> Sequence[Any]:
        rows = (table.index_select(0, tensors[0]) for table in self._rows)
        return super().collect([*self._entries, *rows], capacity)


def choose_loader(objective: StagedObjective, free_bytes: float) -> Loader:
    if _bytes_per_cell(objective) * objective.n_cells < _RESIDENT_SHARE * free_bytes:
        with suppress(torch.OutOfMemoryError):  # the size is an estimate, and GPUs are shared
            return ResidentLoader(objective)
    logger.info("The data does not fit on the GPU, so each minibatch is sent to it in turn.")
    return Loader(objective)


def bucket(n_entries: int) -> int:
    """A larger size, of which there are four to each doubling: at most a fifth is padding."""
    unit = 1 << max(n_entries.bit_length() - 3, 8)
    return (n_entries // unit + 1) * unit


def _read(
    objective: StagedObjective, cells: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Arrays by entry (columns, values), and by cell (any numbers of entries come first)."""
    first, *rest = objective.read(cells)
    if not sparse.issparse(first):
        return [], [first, *rest]
    entries = [np.asarray(first.indices, np.int32), np.asarray(first.data, np.float32)]
    return entries, [np.diff(first.indptr).astype(np.int64), *rest]


def _firsts(lengths: Any) -> Any:
    return lengths.cumsum(0) - lengths


def _bytes_per_cell(objective: StagedObjective) -> float:
    cells = np.arange(0, objective.n_cells, -(-objective.n_cells // _SAMPLED_CELLS))
    entries, rows = _read(objective, cells)
    return sum(array.nbytes for array in (*entries, *rows)) / len(cells)
