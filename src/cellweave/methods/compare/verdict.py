"""What a comparison is worth. Finding no change is as good a result as finding many."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cellweave.core.errors import listing
from cellweave.methods.compare.comparison import Comparison
from cellweave.report.verdict import Verdict, worst

_FEW_SAMPLES = 3


def tests_of(found: Comparison) -> tuple[pd.DataFrame, str]:
    return (found.genes, "genes") if len(found.genes) else (found.events, "events")


def summarise(found: Comparison, fdr: float) -> dict[str, Any]:
    tests, kind = tests_of(found)
    tables = {kind: tests, "abundance": found.abundance, "gene_sets": found.gene_sets}
    return {
        "samples": len(found.samples),
        "cells": int(found.samples["cells"].sum()),
        "groups": found.abundance["group"].nunique(),
        "tests": int(tests["p_value"].notna().sum()),
        "changes": {name: int((t["fdr"] < fdr).sum()) for name, t in tables.items() if len(t)},
    }


def judge(found: Comparison, fdr: float) -> Verdict:
    tests, kind = tests_of(found)
    changed, moved = (table[table["fdr"] < fdr] for table in (tests, found.abundance))
    headline = f"No {kind} are shown to change."
    if len(changed):
        headline = f"{len(changed):,} changes in {kind}, in {changed['group'].nunique()} group(s)."
    detail = f"{tests['p_value'].notna().sum():,} tests, at an FDR of {fdr:.0%} over them all."
    if len(moved):
        detail += f" The abundance of {listing(moved['group'].unique())} changes."
    if not len(changed):
        detail += " A change too small for these samples to show may still be there."
    doubts = list(_doubts(found, tests))
    return worst([*doubts, Verdict("good", headline, f"{headline} {detail}" if doubts else detail)])


def _doubts(found: Comparison, tests: pd.DataFrame) -> Iterator[Verdict]:
    if tests["p_value"].isna().all():
        yield Verdict(
            "bad", "Nothing could be tested.", f"{tests['untested'].mode()[0].capitalize()}."
        )
        return
    for sample in found.samples[found.samples["doubt"] != ""][:3].itertuples():
        headline = f"Sample {sample.sample!r} {sample.doubt}."
        advice = f"Check the record and quality of {sample.sample!r}."
        yield Verdict("care", headline, advice, f"sample {sample.sample}")
    by_group = tests.groupby(["group", "condition"], sort=False)
    is_tested = by_group["p_value"].count() > 0
    if len(groups := is_tested.index[~is_tested].unique("group")):
        advice = f"Too few samples have enough of {listing(groups)}, whose changes are unknown."
        advice += " A group of one condition alone may be another's changed state: name both alike."
        yield Verdict("care", "Some groups could not be tested.", advice, groups[0])
    fewest = by_group[["samples", "samples_control"]].max().min(axis=1)[is_tested]
    if len(groups := fewest.index[fewest < _FEW_SAMPLES].unique("group")):
        advice = f"In {listing(groups)}, one odd sample can make or hide a change."
        yield Verdict("care", "A condition has only two samples.", advice, groups[0])
    moved = found.abundance.groupby("condition")["fdr"].agg(lambda v: (v.dropna() < 0.05).mean())
    if (moved >= 0.5).any():
        advice = "Half the groups or more change in share, so which grew and which shrank is open."
        yield Verdict("care", "Shares alone cannot say which group changed.", advice)
