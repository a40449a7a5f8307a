"""Events that one label splices differently from the rest, judged on observed reads."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.data.junctions.simes import simes
from cellweave.data.linear import false_discovery_rates
from cellweave.methods.splicing.differential_contrasts import (
    Contrasts,
    SampleVariance,
    contrasts,
    sample_variance,
    samples_p_value,
)
from cellweave.methods.splicing.differential_sums import Groups, group_sums

MIN_CELLS = 10
MIN_SAMPLES = 2
COLUMNS = {
    "label": object,
    "event": np.int64,
    "junction": np.int64,
    "psi": np.float64,
    "psi_others": np.float64,
    "delta_psi": np.float64,
    "cells": np.int64,
    "cells_others": np.int64,
    "p_value": np.float64,
    "fdr": np.float64,
    "rank": np.float64,
    "replicates": object,
    "untested": object,
}
_PILOT_EVENTS = 2000


class Differential(NamedTuple):
    """A row for each label and event, and the labels whose test is between cells only."""

    table: pd.DataFrame
    between_cells: list[str]


class _Coverage(NamedTuple):
    """Labels × junctions, or one label's rows: the cells and samples that observe the event."""

    cells: np.ndarray
    cells_others: np.ndarray
    fewest_samples: np.ndarray
    is_used: np.ndarray


def differential_splicing(
    counts: sparse.csr_matrix, events: np.ndarray, labels: np.ndarray, samples: np.ndarray
) -> Differential:
    """Test each label against all other labelled cells, with samples as the replicates.

    ``counts`` is cells × junctions of reads, and ``events`` gives each junction's event as a code.
    Cells labelled ``""`` are left out. A label with fewer than two samples on a side is tested
    between cells, which cannot tell a difference of labels from one of samples.
    """
    events, labels = np.asarray(events, np.int64), np.asarray(labels, str)
    is_labelled = labels != ""
    label, sample = np.full((2, len(labels)), -1)
    names, label[is_labelled] = np.unique(labels[is_labelled], return_inverse=True)
    if len(names) < 2 or not len(events):
        return Differential(pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS), [])
    sample[is_labelled] = pd.factorize(np.asarray(samples, str)[is_labelled])[0]
    groups = Groups(label, sample, len(names), sample.max() + 1)
    is_present = np.zeros((groups.n_labels, groups.n_samples), bool)
    is_present[label[is_labelled], sample[is_labelled]] = True
    has_replicates = _fewest_samples(is_present) >= MIN_SAMPLES

    found, coverage = _measure(counts, events, groups, has_replicates)
    n_events = len(np.unique(events))
    columns: dict[str, np.ndarray] = {
        name: np.empty(len(names) * n_events, kind) for name, kind in COLUMNS.items()
    }
    for number, name in enumerate(names.tolist()):
        rows = slice(number * n_events, (number + 1) * n_events)
        columns["label"][rows] = name
        columns["replicates"][rows] = "samples" if has_replicates[number] else "cells only"
        tested = _test_events(
            Contrasts(*found[:, number]),
            _Coverage(*coverage[:, number]),
            events,
            has_replicates=has_replicates[number],
        )
        for column, values in tested.items():
            columns[column][rows] = values
    return Differential(pd.DataFrame(columns, copy=False), names[~has_replicates].tolist())


def _measure(
    counts: sparse.csr_matrix, events: np.ndarray, groups: Groups, has_replicates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fields of ``Contrasts`` and of ``_Coverage``, each stacked."""
    variance = SampleVariance(0, 0)
    if has_replicates.any():
        codes = np.flatnonzero(np.bincount(events) > 1)
        pilot = np.isin(events, codes[:: len(codes) // _PILOT_EVENTS + 1])
        variance = sample_variance(group_sums(counts, events, groups, pilot))
    shape = groups.n_labels, len(events)
    found = np.empty((len(Contrasts._fields), *shape))
    coverage = np.empty((len(_Coverage._fields), *shape), np.int32)
    for sums in group_sums(counts, events, groups, np.ones(len(events), bool)):
        found[..., sums.junctions] = contrasts(sums, variance, has_replicates)
        coverage[..., sums.junctions] = np.broadcast_arrays(
            sums.cells,
            sums.cells.sum(0) - sums.cells,
            _fewest_samples(sums.weight > 0),
            sums.squares.any(0),
        )
    return found, coverage


def _fewest_samples(is_present: np.ndarray) -> np.ndarray:
    """From labels × samples × ..., the samples on whichever side of each test has fewer."""
    return np.minimum(is_present.sum(1), (is_present.sum(0) > is_present).sum(1))


def _test_events(
    found: Contrasts, coverage: _Coverage, events: np.ndarray, *, has_replicates: bool
) -> dict[str, np.ndarray]:
    """One label's numeric columns and reasons, in order of event."""
    codes, event, sizes = np.unique(events, return_inverse=True, return_counts=True)
    first = np.cumsum(sizes) - sizes
    psi = np.where(coverage.cells > 0, found.psi, np.nan)
    psi_others = np.where(coverage.cells_others > 0, found.psi_others, np.nan)
    delta = psi - psi_others
    # Of two junctions it is always the first, so that the change has a sign.
    top = np.lexsort((-np.abs(np.where(sizes[event] > 2, delta, 0)), event))[first]
    n_used = np.bincount(event, coverage.is_used)
    reasons = {
        "one junction": sizes == 1,
        "too few cells with reads": np.minimum(coverage.cells, coverage.cells_others)[top]
        < MIN_CELLS,
        "too few samples with reads": has_replicates & (coverage.fewest_samples[top] < MIN_SAMPLES),
        "reads on one junction only": n_used < 2,
        "": np.ones(len(codes), bool),
    }
    untested = np.array(list(reasons), object)[np.argmax(list(reasons.values()), axis=0)]
    is_tested = untested == ""

    p_value, fdr = np.full((2, len(codes)), np.nan)
    if is_tested.any():
        rows = is_tested[event] & (coverage.is_used > 0)
        found = Contrasts(*(field[rows] for field in found))
        by_junction = samples_p_value(found) if has_replicates else found.cells_p_value
        p_value[is_tested] = simes(by_junction, event[rows])
    # Between cells, most discoveries would be false wherever samples differ.
    if has_replicates:
        fdr = false_discovery_rates(p_value)
    return {
        "event": codes,
        "junction": top,
        "psi": psi[top],
        "psi_others": psi_others[top],
        "delta_psi": delta[top],
        "cells": coverage.cells[top],
        "cells_others": coverage.cells_others[top],
        "p_value": p_value,
        "fdr": fdr,
        "rank": pd.Series(p_value).rank(method="first").to_numpy(),
        "untested": untested,
    }
