"""Finding the junction reads among an AnnData's matrices. Totals, PSI and mask follow from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import is_too_large_to_hold
from cellweave.data.junctions.checks import ChunkChecker, Events
from cellweave.data.large.declared import BYTES_PER_DENSE_ENTRY, declared_shape, is_group
from cellweave.data.large.row_chunks import chunk_rows, row_chunks, stack_counts
from cellweave.data.large.streamed import Matrix, StreamedCounts

EVENT = "event_id"
COUNTS_LAYER = "cell_by_junction_matrix"
TOTALS_LAYER = "cell_by_cluster_matrix"
RATIO_LAYER = "junc_ratio"
MASK_LAYER = "psi_mask"


@dataclass(frozen=True)
class _Layer:
    name: str
    values: Any


def junction_counts(
    adata: AnnData,
    counts_layer: str | None = None,
    totals_layer: str | None = None,
    ratio_layer: str | None = None,
    mask_layer: str | None = None,
) -> Matrix:
    """The checked reads of each cell and junction, as canonical int32 CSR with no stored zeros.

    A layer left at None is the standard one, if present; counts fall back to X. Where the mask is
    0, a cell's event is dropped and nothing about it is checked. Elsewhere totals, ratios and mask
    must agree with the reads. The result shares memory with ``adata`` if nothing had to change.
    """
    return _read(
        adata.obs_names,
        _events(adata.var),
        _counts_layer(adata, counts_layer),
        _layer(adata, totals_layer, TOTALS_LAYER),
        _layer(adata, ratio_layer, RATIO_LAYER),
        _layer(adata, mask_layer, MASK_LAYER),
    )


def ungrouped_counts(adata: AnnData, counts_layer: str | None = None) -> Matrix:
    """Like ``junction_counts``, for junctions that have no events yet: no other layer is used."""
    alone = Events(adata.var_names, np.arange(adata.n_vars), None, np.ones(adata.n_vars, int))
    return _read(adata.obs_names, alone, _counts_layer(adata, counts_layer))


def _events(var: pd.DataFrame) -> Events:
    if EVENT not in var:
        raise InputError(
            f"The data has no var[{EVENT!r}], which names each junction's splicing event. "
            f"Its var columns are {listing(var.columns)}."
        )
    missing = var[EVENT].isna() | (var[EVENT].astype(str).str.strip() == "")
    if missing.any():
        raise InputError(
            f"var[{EVENT!r}] is missing for {missing.sum():,} of {len(var):,} junctions: "
            f"{listing(var.index[missing])}. Give each an event, or remove them."
        )
    codes, names = pd.factorize(var[EVENT])
    return Events(var.index, codes, names, np.bincount(codes))


def _layer(adata: AnnData, name: str | None, standard: str) -> _Layer | None:
    slots = {key: adata.layers[key] for key in adata.layers if key is not None}
    if name is None and standard not in slots:
        return None
    if adata.X is not None:
        slots["X"] = adata.X
    name = standard if name is None else name
    if name not in slots:
        raise InputError(f"There is no layer {name!r}. The data holds {listing(slots)}.")
    if slots[name].dtype.kind not in "biuf":
        raise InputError(f"Layer {name!r} holds {slots[name].dtype} values, not real numbers.")
    return _Layer(name, slots[name])


def _counts_layer(adata: AnnData, name: str | None) -> _Layer:
    if layer := _layer(adata, name, COUNTS_LAYER):
        return layer
    if adata.X is not None and (layer := _layer(adata, "X", COUNTS_LAYER)):
        return layer
    raise InputError(
        f"The data has neither X nor a layer {COUNTS_LAYER!r}. Set counts_layer to the layer of "
        f"junction reads; it has {listing(adata.layers)}."
    )


def _read(
    cells: pd.Index,
    events: Events,
    counts: _Layer,
    totals: _Layer | None = None,
    ratios: _Layer | None = None,
    mask: _Layer | None = None,
) -> Matrix:
    layers, values = (counts, totals, ratios, mask), counts.values
    if isinstance(values, StreamedCounts) and values.dtype == np.int32:
        if not (totals or ratios or mask) and all(map(_is_tidy, values.blocks())):
            return values
    elif sparse.issparse(values) and values.format == "csr" and values.dtype == np.int32:
        shared = sparse.csr_matrix(values)
        if not (totals or ratios or mask) and _is_tidy(shared):
            return shared
        kept = sum(chunk.nnz for chunk in _checked_chunks(cells, events, *layers))
        if kept == shared.nnz and shared.has_canonical_format:
            return shared
        layers = (counts, None, None, mask)
    chunks = _checked_chunks(cells, events, *layers)
    element = getattr(values, "group", values)
    is_stored = not (sparse.issparse(values) or isinstance(values, np.ndarray | StreamedCounts))
    if isinstance(values, StreamedCounts) or (is_stored and is_streamed(reads_bytes(element))):
        return StreamedCounts.of(chunk.astype(np.int32) for chunk in chunks)
    return stack_counts(chunks, len(events.codes))


def reads_bytes(element: Any) -> float:
    """What the reads in a file's element take as int32, with int32 indices."""
    if is_group(element):
        return 8 * math.prod(declared_shape(element.get("data")))
    return BYTES_PER_DENSE_ENTRY * math.prod(declared_shape(element))


def is_streamed(n_bytes: float) -> bool:
    """Junction reads are never copied whole, so more of them can be held than of genes."""
    return is_too_large_to_hold(n_bytes / 3)


def _is_tidy(counts: sparse.csr_matrix) -> bool:
    """Whether int32 counts need no closer look, as is so each time that a model reads its own."""
    counts.check_format(full_check=True)  # SciPy's routines crash on a damaged file's indices
    return counts.has_canonical_format and counts.data.min(initial=1) > 0


def _checked_chunks(
    cells: pd.Index,
    events: Events,
    counts: _Layer,
    totals: _Layer | None,
    ratios: _Layer | None,
    mask: _Layer | None,
) -> Iterator[sparse.csr_matrix]:
    reads, given_totals, given_ratios, given_mask = (
        row_chunks(layer.values) if layer else iter(()) for layer in (counts, totals, ratios, mask)
    )
    step = chunk_rows(len(events.codes))
    for start in range(0, len(cells), step):
        checker, k = ChunkChecker(cells[start : start + step], events), next(reads)
        if mask:
            visible = checker.visible(next(given_mask), mask.name)
            k = checker.hide(k, visible)
        k = checker.counts(k, counts.name)
        if totals or ratios or mask:
            n = checker.totals(k)
        if mask:
            checker.check_mask(visible, n, mask.name)
        if totals:
            given = checker.hide(next(given_totals), visible) if mask else next(given_totals)
            checker.check_totals(given, n, totals.name, totals.values.dtype)
        if ratios:
            checker.check_ratios(next(given_ratios), k, n, ratios.name)
        yield k
