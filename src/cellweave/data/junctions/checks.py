"""Checking a chunk of junction reads, and the layers that should follow from them."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.core.errors import InputError

LARGEST_COUNT = np.iinfo(np.int32).max
# Wide enough for a ratio that was once float16, or was rounded to three decimals.
_RATIO_TOLERANCE = 1e-3
_ROUNDING = 1e-6
_REMOVE = "Correct the layer, or remove it: it is derived from the reads when it is absent."


@dataclass(frozen=True)
class Events:
    """Each junction's name and event number, and each event's name and size."""

    junctions: pd.Index
    codes: np.ndarray
    names: pd.Index | None
    sizes: np.ndarray


@dataclass(frozen=True)
class ChunkChecker:
    """Checks the rows of a few cells. Its dense arrays are flattened cells × events."""

    cells: pd.Index
    events: Events

    def visible(self, mask: sparse.csr_matrix, layer: str) -> np.ndarray:
        """Which events the mask leaves to each cell."""
        self._refuse_any(mask, mask.data != 1, layer, "A mask holds only 0 and 1.")
        marked = self._by_event(mask)
        if (gap := self._first_gap(mask, marked)) is not None:
            self._refuse(layer, 0, *gap, "It is 1 at another junction of that event. " + _REMOVE)
        return marked > 0

    def hide(self, chunk: sparse.csr_matrix, visible: np.ndarray) -> sparse.csr_matrix:
        chunk.data[~visible[self._pairs(chunk)]] = 0
        chunk.eliminate_zeros()
        return chunk

    def counts(self, chunk: sparse.csr_matrix, layer: str) -> sparse.csr_matrix:
        values, whole = chunk.data, np.rint(chunk.data)
        cure = "Supply junction read counts that were not transformed."
        self._refuse_any(chunk, ~np.isfinite(values), layer, f"Counts must be finite. {cure}")
        for flawed, rule in [
            (values < 0, "cannot be negative"),
            (values > LARGEST_COUNT, "cannot be so large"),
            (np.abs(values - whole) > np.minimum(_ROUNDING * whole, 1e-3), "must be whole numbers"),
        ]:
            self._refuse_any(chunk, flawed, layer, f"Counts {rule}. {cure}")
        chunk.data = whole
        return chunk

    def totals(self, counts: sparse.csr_matrix) -> np.ndarray:
        return self._by_event(counts, counts.data)

    def check_mask(self, visible: np.ndarray, totals: np.ndarray, layer: str) -> None:
        if (empty := visible & (totals == 0)).any():
            row, event = divmod(int(empty.argmax()), len(self.events.sizes))
            column = int((self.events.codes == event).argmax())
            self._refuse(layer, 1, row, column, f"The event has no reads there. {_REMOVE}")

    def check_totals(
        self, given: sparse.csr_matrix, totals: np.ndarray, layer: str, dtype: np.dtype
    ) -> None:
        expected = totals[self._pairs(given)]
        precision = float(np.finfo(dtype).eps) if dtype.kind == "f" else 0
        wrong = ~(np.abs(given.data - expected) <= precision * expected + _ROUNDING)
        place = _place(given, int(wrong.argmax())) if wrong.any() else None
        if place := place or self._first_gap(given, totals):
            total = totals[place[0] * len(self.events.sizes) + self.events.codes[place[1]]]
            reason = f"The event's junctions have {total:.0f} reads there. {_REMOVE}"
            self._refuse(layer, given[place], *place, reason)

    def check_ratios(
        self, given: sparse.csr_matrix, counts: sparse.csr_matrix, totals: np.ndarray, layer: str
    ) -> None:
        given, expected = self.hide(given, totals > 0), counts.copy()
        expected.data /= totals[self._pairs(counts)]
        difference = given - expected
        if (wrong := ~(np.abs(difference.data) <= _RATIO_TOLERANCE)).any():
            place = _place(difference, int(wrong.argmax()))
            reason = f"The reads give a ratio of {expected[place]:.4g}. {_REMOVE}"
            self._refuse(layer, given[place], *place, reason)

    def _pairs(self, chunk: sparse.csr_matrix) -> np.ndarray:
        """Each stored entry's position among cells × events."""
        starts = np.arange(len(self.cells)) * len(self.events.sizes)
        return np.repeat(starts, np.diff(chunk.indptr)) + self.events.codes[chunk.indices]

    def _by_event(self, chunk: sparse.csr_matrix, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self._pairs(chunk), weights, len(self.cells) * len(self.events.sizes))

    def _first_gap(self, chunk: sparse.csr_matrix, needed: np.ndarray) -> tuple[int, int] | None:
        """A cell and junction at which ``chunk`` is 0 although its event's ``needed`` is not."""
        shape = (len(self.cells), len(self.events.sizes))
        short = (self._by_event(chunk).reshape(shape) < self.events.sizes).ravel() & (needed > 0)
        if not short.any():
            return None
        row, event = divmod(int(short.argmax()), shape[1])
        missing = (self.events.codes == event) & (chunk[row].toarray().ravel() == 0)
        return row, int(missing.argmax())

    def _refuse_any(
        self, chunk: sparse.csr_matrix, flawed: np.ndarray, layer: str, reason: str
    ) -> None:
        if flawed.any():
            entry = int(flawed.argmax())
            self._refuse(layer, chunk.data[entry], *_place(chunk, entry), reason)

    def _refuse(self, layer: str, value: float, row: int, column: int, reason: str) -> NoReturn:
        names, code = self.events.names, self.events.codes[column]
        event = "" if names is None else f"event {str(names[code])!r}, "
        raise InputError(
            f"Layer {layer!r} holds {value:.10g} in cell {self.cells[row]!r}, {event}"
            f"junction {self.events.junctions[column]!r}. {reason}"
        )


def _place(chunk: sparse.csr_matrix, entry: int) -> tuple[int, int]:
    return int(np.searchsorted(chunk.indptr, entry, side="right")) - 1, int(chunk.indices[entry])
