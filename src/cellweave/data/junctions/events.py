"""Filtering junctions, and grouping them into events by the splice sites that they share."""

from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field, model_validator
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cellweave.core.errors import InputError, listing
from cellweave.core.options import Options
from cellweave.data.junctions.layers import EVENT, ungrouped_counts
from cellweave.data.large.row_chunks import row_chunks
from cellweave.data.large.streamed import columns_of
from cellweave.data.record import assemble, record_of

_COORDINATES = ["chrom", "start", "end"]
_ALONE = "alone in its event"


class JunctionFilters(Options):
    """Which junctions to keep, of those that have no events yet. Reads are summed over cells."""

    min_intron_length: int = Field(default=20, ge=1)
    max_intron_length: int = Field(default=500_000, ge=1)
    min_junction_reads: int = Field(default=10, ge=1)
    min_junction_cells: int = Field(default=2, ge=1)
    min_junction_share: float = Field(default=0.01, ge=0, le=0.5)

    @model_validator(mode="after")
    def _lengths_are_ordered(self) -> Self:
        if self.min_intron_length > self.max_intron_length:
            raise ValueError("min_intron_length must not exceed max_intron_length")
        return self


def group_into_events(adata: AnnData, filters: JunctionFilters) -> tuple[AnnData, pd.DataFrame]:
    """The data with ``var["event_id"]``, and each dropped ``junction`` with its ``reason``.

    Data that has events already is returned as it is. No cell is dropped.
    """
    if EVENT in adata.var:
        return adata, pd.DataFrame({"junction": [], "reason": []}, dtype=str)
    introns, counts = coordinates(adata.var), ungrouped_counts(adata)
    reasons, tally = _reasons_to_drop(introns, counts, filters)
    keep = reasons == ""
    if not keep.any():
        raise InputError(
            f"No splicing event is left. Of {adata.n_vars:,} junctions in {adata.n_obs:,} cells, "
            f"these were dropped: {tally}. An event needs two junctions that share a splice site. "
            "Relax the filters, or supply more cells."
        )
    var = adata.var[keep].assign(**{EVENT: _event_names(introns[keep])})
    note = (
        f"Grouped {len(var):,} of {adata.n_vars:,} junctions into {var[EVENT].nunique():,} events "
        f"by shared splice sites. Dropped: {tally}."
    )
    record = record_of(adata).copy()
    record["notes"] = [*record.get("notes", []), note]
    kept = counts if keep.all() else columns_of(counts, keep)
    dropped = pd.DataFrame({"junction": adata.var_names[~keep], "reason": reasons[~keep]})
    return assemble(kept, adata.obs, var, dict(adata.obsm), record), dropped


def coordinates(var: pd.DataFrame) -> pd.DataFrame:
    """The checked ``chrom``, ``start`` and ``end`` of junctions that have no events yet."""
    if not set(_COORDINATES) <= set(var):
        raise InputError(
            f"The data does not look like junction counts: var has neither {EVENT!r} nor all of "
            f"{listing(_COORDINATES)}. Its columns are {listing(var.columns)} and its features "
            f"{listing(var.index, 3)}. Gene counts cannot be used for splicing."
        )
    if _are_genes(var):
        raise InputError(
            f"The features are genes ({listing(var.index, 3)}), not junctions. "
            "Gene counts cannot be used for splicing."
        )
    start, end = (
        pd.to_numeric(var[name].astype(object), errors="coerce").to_numpy(float)
        for name in ("start", "end")
    )
    whole = (start == np.rint(start)) & (end == np.rint(end)) & np.isfinite(end)
    valid = whole & (start >= 0) & (start <= end) & var["chrom"].notna().to_numpy()
    if not valid.all():
        raise InputError(
            f"These junctions lack a chrom, or a whole start and end in that order: "
            f"{listing(var.index[~valid])}. Correct them in var, or remove them."
        )
    chrom = var["chrom"].to_numpy(str)
    return pd.DataFrame({"chrom": chrom, "start": start.astype(int), "end": end.astype(int)})


def _are_genes(var: pd.DataFrame) -> bool:
    """Annotated genes have coordinates too, and a few of them start or end together."""
    named = var.filter(regex=r"^gene_?(name|symbol|id)s?$").astype(str).eq(var.index, axis=0)
    typed = var.filter(regex=r"^feature_types?$").astype(str).eq("Gene Expression")
    ensembl = var.index.str.fullmatch(r"ENS[A-Z]*G\d+(\.\d+)?")
    return bool((named.mean() > 0.5).any() or typed.any(axis=None) or ensembl.mean() > 0.5)


def _reasons_to_drop(
    introns: pd.DataFrame, counts: sparse.csr_matrix, filters: JunctionFilters
) -> tuple[np.ndarray, str]:
    """The first filter that each junction fails, or ""; and the number failing each, in words."""
    reads, cells = np.zeros(len(introns)), np.zeros(len(introns))
    for chunk in row_chunks(counts):
        np.add.at(reads, chunk.indices, chunk.data)
        np.add.at(cells, chunk.indices, 1.0)
    length = (introns["end"] - introns["start"] + 1).to_numpy()
    reasons, tally = np.full(len(introns), "", dtype=object), []

    def drop(failed: np.ndarray, reason: str) -> None:
        failed = failed & (reasons == "")
        reasons[failed] = reason
        tally.append(f"{failed.sum():,} {reason}")

    def event_sums(values: np.ndarray) -> np.ndarray:
        sums, left = np.zeros(len(introns)), reasons == ""
        events = _components(introns[left])
        sums[left] = np.bincount(events, values[left])[events]
        return sums

    drop(length < filters.min_intron_length, f"below min_intron_length={filters.min_intron_length}")
    drop(length > filters.max_intron_length, f"above max_intron_length={filters.max_intron_length}")
    for values, name, least in [
        (reads, "min_junction_reads", filters.min_junction_reads),
        (cells, "min_junction_cells", filters.min_junction_cells),
    ]:
        drop(values < least, f"below {name}={least}")
    # Once is enough: dropping a junction can only raise the share of those that stay.
    share = reads / np.maximum(event_sums(reads), 1)
    drop(
        share < filters.min_junction_share, f"below min_junction_share={filters.min_junction_share}"
    )
    drop(event_sums(np.ones(len(introns))) < 2, _ALONE)
    return reasons, "; ".join(tally)


def _components(introns: pd.DataFrame) -> np.ndarray:
    """Each junction's event number, in the graph whose nodes are sites and edges junctions."""
    n = len(introns)
    left, right = (
        introns.groupby(["chrom", side]).ngroup().to_numpy() for side in ("start", "end")
    )
    graph = sparse.coo_matrix((np.ones(n), (left, n + right)), shape=(2 * n, 2 * n))
    return connected_components(graph, directed=False)[1][left]


def _event_names(introns: pd.DataFrame) -> np.ndarray:
    """Each event's span. Two events cannot have the same, or they would share a site."""
    events = introns.groupby(_components(introns))
    start, end = events["start"].transform("min"), events["end"].transform("max")
    return (introns["chrom"] + ":" + start.astype(str) + "-" + end.astype(str)).to_numpy()
