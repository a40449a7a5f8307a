"""The nodes of ``rename``."""

from typing import Any

import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import UNKNOWN
from cellweave.data.record import Arrays
from cellweave.data.stamp import stamp_of, stamped
from cellweave.io.tables.names import NameTable
from cellweave.report.page import Section, render_page
from cellweave.report.verdict import Verdict


def correct_names(cleaned: Arrays, suggested: pd.DataFrame, table: NameTable) -> pd.DataFrame:
    """A cluster that the table leaves out keeps its suggested name."""
    if table.stamp not in (None, stamp_of(cleaned["clusters"])):
        raise InputError(
            "These names were given to other clusters: cleanup's have changed since. Start from "
            "its new names.csv, or from explore.html."
        )
    clusters = suggested["cluster"]
    if absent := [cluster for cluster in table.names if cluster not in set(clusters)]:
        raise InputError(f"There is no cluster {listing(absent)}, only {listing(clusters, 50)}.")
    return stamped(
        dict(zip(clusters, suggested["name"], strict=True)) | table.names, cleaned["clusters"]
    )


def report_names(
    names: pd.DataFrame, suggested: pd.DataFrame, source: str | None
) -> tuple[dict[str, Any], str]:
    table = suggested.rename(columns={"name": "suggested"})
    table.insert(1, "name", names["name"].to_numpy())
    changed, unknown = (table["name"] != table["suggested"]).sum(), (table["name"] == UNKNOWN).sum()
    detail = f"{changed} of {len(table)} differ from the suggestions, and {unknown} are unknown."
    verdict = Verdict("good", "The names are applied.", f"{detail} Yours are not tested.")
    sections = [Section("Names", table=table.rename(columns=str.capitalize))]
    metrics = {**verdict.metrics(), "changed": int(changed), "unknown": int(unknown)}
    return metrics, render_page("rename", source, verdict, sections)
