"""The verdict on an embedding. It follows the worst group of cells."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from cellweave.core.errors import listing
from cellweave.data.columns import UNLABELLED
from cellweave.methods.hvae.audit import Audit, Worst
from cellweave.methods.hvae.naming import Names
from cellweave.methods.hvae.scores import NEIGHBOURS, like_neighbours
from cellweave.report.verdict import Grade, Verdict, worst

# Where each measure calls for care, and where it makes the result bad.
_CROSSED = 0.2, 0.45
_SCATTERED = 0.33, 0.55
_SINGULAR = 2.0, np.inf
_UNMIXED = 0.35, 0.65
_BLURRED = 0.2, np.inf
_CONFOUNDED = 0.49, np.inf
_PURITY_LOST = 0.12, 0.35
_LARGE_REMAINDER = 0.15
_HARDLY_ANY = 0.05
_TESTABLE = 10


def judge(audit: Audit, names: Names, pca: np.ndarray, embedding: np.ndarray) -> Verdict:
    """``pca`` and ``embedding`` hold the audit's cells."""
    findings = [
        *_unshared(audit, names),
        *_merged(audit, names),
        *_labels(names.labels, pca, embedding),
        *_apart(audit, names, embedding),
    ]
    if findings:
        return worst(findings)
    kept = "No state is merged with an unlike one."
    if len(names.batch_names) == 1:
        return Verdict("good", "There is one batch, and its cells' structure is kept.", kept)
    if not audit.sharing.has_peers.all():
        lone = names.batch_names[~audit.sharing.has_peers]
        headline = f"Batch {listing(lone, 4)} is alone in its condition."
        why = "Its batch effect cannot be told from the condition's, so both remain."
        return Verdict("care", headline, f"{why} {kept}", f"batch {lone[0]}")
    detail = f"{audit.sharing.is_shared.mean():.0%} of the cells are in states that batches share."
    return Verdict(
        "good", "The batches are mixed, and the cells' structure is kept.", f"{detail} {kept}"
    )


def _unshared(audit: Audit, names: Names) -> Iterator[Verdict]:
    by_batch = pd.Series(audit.sharing.is_shared).groupby(audit.sharing.batches)
    is_small = (by_batch.size() < _TESTABLE) & (by_batch.mean() == 0) & audit.sharing.has_peers
    if by_batch.ngroups > 1 and len(small := names.batch_names[is_small]):
        headline = f"Batch {listing(small, 4)} has too few cells to be corrected."
        yield Verdict("care", headline, "", f"batch {small[0]}")
    shares = by_batch.mean()[~is_small & audit.sharing.has_peers]
    alone = names.batch_names[shares.index[shares < _HARDLY_ANY]]
    why = (
        "No batch effect can be told from biology there, so any that there is remains. "
        "The batch looks like the biology, as with sorted cells or different tissues."
    )
    if len(shares) < 2:
        return
    if shares.mean() < _HARDLY_ANY:
        yield Verdict("care", "The batches share no cell state.", why)
    elif len(alone):
        headline = f"Batch {listing(alone, 4)} shares no cell state with the others."
        yield Verdict("care", headline, why, f"batch {alone[0]}")


def _merged(audit: Audit, names: Names) -> Iterator[Verdict]:
    for measure, limits, headline in [
        (audit.crossed(), _CROSSED, "Unlike cells are merged across batches."),
        (audit.singular(), _SINGULAR, "Two different types may be merged across batches."),
        (audit.scattered(), _SCATTERED, "A cell state is scattered among unlike cells."),
        (audit.blurred(), _BLURRED, "A state of mostly one batch is blurred into the next."),
    ]:
        for grade, (_, cells, others) in _beyond(measure, limits)[:2]:
            group = names.group(cells, others)
            detail = f"The {group} lie among {names.group(others, cells)}."
            yield Verdict(grade, headline, detail, group)
    for grade, (share, left, right) in _beyond(audit.confounded(_LARGE_REMAINDER), _CONFOUNDED)[:1]:
        detail = (
            f"Batch {names.batches(left)} and batch {names.batches(right)} overlap in only "
            f"{1 - share:.0%} of their cells, and differ even there. Subtypes that go with the "
            "batch may be merged: compare with a run without batches (batch_key=none)."
        )
        group = f"batch {names.batches(min(left, right, key=len))}"
        yield Verdict(grade, "The batch looks like the biology.", detail, group)


def _labels(labels: np.ndarray, pca: np.ndarray, embedding: np.ndarray) -> Iterator[Verdict]:
    known = labels != UNLABELLED
    if known.sum() <= NEIGHBOURS:
        return
    shares = [like_neighbours(points[known], labels[known]) for points in (pca, embedding)]
    by_label = pd.DataFrame(np.column_stack(shares)).groupby(labels[known])
    purities = by_label.mean()[by_label.size() >= NEIGHBOURS]
    losses = (purities[0] - purities[1]).sort_values(ascending=False)
    if len(losses) and (grade := _grade(losses.iloc[0], _PURITY_LOST)):
        before, after = purities.loc[label := losses.index[0]]
        detail = f"The purity of {label} fell from {before:.2f} with PCA to {after:.2f}."
        yield Verdict(grade, f"Biology was lost: {label} is mixed with other types.", detail, label)


def _apart(audit: Audit, names: Names, embedding: np.ndarray) -> Iterator[Verdict]:
    for grade, (gap, left, right) in _beyond(audit.unmixed(embedding), _UNMIXED)[:1]:
        detail = (
            f"In the states that they share, batch {names.batches(left)} and batch "
            f"{names.batches(right)} reach a mixing of {1 - gap:.2f}."
        )
        headline = "The batches are still apart." if grade == "bad" else "Batches mix only in part."
        yield Verdict(grade, headline, detail, f"batch {names.batches(min(left, right, key=len))}")


def _beyond(measure: Iterable[Worst], limits: tuple[float, float]) -> list[tuple[Grade, Worst]]:
    """The worst first."""
    ranked = sorted(measure, key=lambda found: -found.value)
    return [(grade, found) for found in ranked if (grade := _grade(found.value, limits))]


def _grade(value: float, limits: tuple[float, float]) -> Grade | None:
    return "bad" if value > limits[1] else "care" if value > limits[0] else None
