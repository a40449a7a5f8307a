"""Splicing events whose PSI changes, from each sample's mean in each group."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cellweave.data.junctions.simes import simes
from cellweave.data.linear import false_discovery_rates, weighted_fit
from cellweave.methods.compare.design import Design

_LEAST_READS, _CHUNK = 3, 2000
# What the other junctions lend to each one's variance, in degrees of freedom.
_PRIOR_FREEDOM = 4
_BETWEEN = np.geomspace(1e-4, 1, 13)


class Usage(NamedTuple):
    """Groups by samples by junctions. ``reads`` counts those that are independent."""

    psi: np.ndarray
    reads: np.ndarray
    # Each junction's event, by its name.
    events: pd.Series


def compare_events(usage: Usage, groups: pd.Index, design: Design) -> pd.DataFrame:
    codes, names = pd.factorize(usage.events)
    tables = []
    for group, psi, reads in zip(groups, usage.psi, usage.reads, strict=True):
        reads = np.where(reads >= _LEAST_READS, reads, 0).T.astype(float)
        between = _between_samples(design.matrix, psi.T, reads)
        parts = np.array_split(np.arange(len(codes)), -(-len(codes) // _CHUNK))
        for column, condition in enumerate(design.treated):
            found = [_junctions(psi.T[p], reads[p], between, design, column) for p in parts]
            table = _by_event(pd.concat(found, ignore_index=True), codes)
            named = {"event": names, "junction": usage.events.index[table.index]}
            first = pd.DataFrame({"group": group, "condition": condition, **named})
            tables.append(first.join(table.reset_index(drop=True)))
    table = pd.concat(tables, ignore_index=True)
    table.insert(8, "fdr", false_discovery_rates(table["p_value"].to_numpy()))
    return table


def _angles(psi: np.ndarray, reads: np.ndarray, between: float) -> tuple[np.ndarray, np.ndarray]:
    """On this scale a mean of n reads has the variance 1 / n, whatever its PSI."""
    return 2 * np.arcsin(np.sqrt(psi.clip(0, 1), dtype=float)), reads / (1 + between * reads)


def _between_samples(matrix: np.ndarray, psi: np.ndarray, reads: np.ndarray) -> float:
    """The least variance between samples that explains the spread of the varied junctions."""
    mean = (psi * reads).sum(1) / reads.sum(1).clip(1)
    some = np.flatnonzero(abs(mean - 0.5) < 0.4)[:_CHUNK]
    for between in _BETWEEN:
        fit = weighted_fit(matrix, *_angles(psi[some], reads[some], between))
        if fit.squares.sum() <= fit.freedom.sum():
            break
    return float(between)


def _junctions(
    psi: np.ndarray, reads: np.ndarray, between: float, design: Design, column: int
) -> pd.DataFrame:
    angles, weights = _angles(psi, reads, between)
    fit, plain = (weighted_fit(design.matrix, values, weights) for values in (angles, psi))
    freedom = fit.freedom + _PRIOR_FREEDOM
    variances = fit.variances[:, column] * np.maximum((fit.squares + _PRIOR_FREEDOM) / freedom, 1)
    p_values = 2 * stats.t.sf(
        abs(fit.coefficients[:, column]) / np.sqrt(variances + 1e-12), freedom
    )
    sides = [
        design.conditions.to_numpy() == name for name in (design.treated[column], design.control)
    ]
    totals = [weights[:, side].sum(1) for side in sides]
    means = [
        (weights * psi)[:, side].sum(1) / np.where(n > 0, n, np.nan)
        for side, n in zip(sides, totals, strict=True)
    ]
    samples = [(reads[:, side] > 0).sum(1) for side in sides]
    is_tested = (np.minimum(*samples) >= 2) & (fit.freedom > 0)
    return pd.DataFrame(
        {
            "psi": means[0],
            "psi_control": means[1],
            "delta_psi": plain.coefficients[:, column].clip(-1, 1),
            "p_value": np.where(is_tested, p_values, np.nan),
            "samples": samples[0],
            "samples_control": samples[1],
            "is_used": (psi * reads).any(1),
        }
    )


def _by_event(table: pd.DataFrame, events: np.ndarray) -> pd.DataFrame:
    """The row of the junction that changes most; of two, the first, so that it has a sign."""
    is_used = table.pop("is_used").to_numpy()
    sizes = (table["delta_psi"].abs().fillna(0) * (np.bincount(events) > 2)[events]).groupby(events)
    shown = table.loc[sizes.idxmax()].assign(p_value=np.nan)
    is_varied = np.bincount(events, is_used) > 1
    rows = is_used & is_varied[events] & table["p_value"].notna().to_numpy()
    if rows.any():
        shown.loc[shown.index[np.unique(events[rows])], "p_value"] = simes(
            table["p_value"].to_numpy()[rows], events[rows]
        )
    failures = [
        shown["p_value"].notna(),
        np.minimum(shown["samples"], shown["samples_control"]) < 2,
        ~is_varied,
    ]
    why = ["", "too few samples with reads", "reads on one junction only"]
    return shown.assign(untested=np.select(failures, why, "too few samples for the covariates"))
