"""Finding a model's genes in new data."""

import logging
from dataclasses import dataclass

import pandas as pd
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.counts import Counts, is_gene
from cellweave.data.gene_identity import (
    INDEX,
    identifiers,
    is_numbering,
    lasting_form,
    without_version,
)
from cellweave.data.genes import counts_of

logger = logging.getLogger(__name__)

MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class AlignedCounts:
    """Counts in the model's gene order, with zeros for the ``missing`` genes."""

    matrix: sparse.csr_matrix
    missing: pd.Index
    note: str
    # Each of the data's features as the model spells it, and missing where it has no such gene.
    names: pd.Index


def align_genes(
    counts: Counts,
    wanted: pd.Index,
    aliases: dict[str, list[str]] | None = None,
    *,
    ignore_case: bool = False,
    besides: pd.Index | None = None,
) -> AlignedCounts:
    """Match by whichever of the model's names and the data's have most genes in common.

    ``aliases`` are other names of ``wanted``. Those in ``besides`` need not be there.
    """
    known = wanted if besides is None else wanted.union(besides, sort=False)
    columns, genes = identifiers(counts.var), is_gene(counts.var)
    ours = [pd.Series(names, wanted) for names in (aliases or {}).values()]
    # Numbers are a last resort: they are right only for the very same list of genes.
    by_number = is_numbering(wanted) and not (
        ours and any(not is_numbering(c) for c in columns.values())
    )
    if by_number:
        columns, ours = {INDEX: counts.var.index.to_series()} | columns, []
    ours = [known.to_series()] * (by_number or not is_numbering(wanted)) + ours
    options = [
        (source, names, _as_wanted(column, names, fold=ignore_case))
        for names in ours
        for source, column in columns.items()
    ]
    best, names, renamed = max(options, key=lambda option: option[2][genes].nunique())
    if is_numbering(wanted) and best != INDEX:
        # In the very same list, numbers also place the genes whose name is repeated or missing.
        is_listed = counts.var.index.isin(wanted)
        theirs = columns[best].fillna("")[is_listed]
        if is_listed.any() and theirs.tolist() == names.reindex(theirs.index).tolist():
            renamed = counts.var.index.where(is_listed)
    if best == INDEX and by_number == is_numbering(wanted):
        # Versions can tell two of the model's genes apart, so an exact name comes first.
        renamed = counts.var.index.where(counts.var.index.isin(known), renamed)
    missing = wanted.difference(renamed[genes].dropna(), sort=False)
    lack = f"The data lacks {len(missing):,} of the model's {len(wanted):,} genes"
    if len(missing) > (1 - MIN_OVERLAP) * len(wanted):
        cause = _likely_cause(wanted, columns, folded=ignore_case)
        own = listing(counts.var.index, 3)
        raise InputError(f"{lack} ({listing(missing, 3)}); its own are {own}. {cause}")

    note = f"The data holds all of the model's {len(wanted):,} genes."
    if len(missing):
        note = f"{lack}: {listing(missing)}."
    if best != INDEX:
        note += f" Genes were matched by var[{best!r}]."
    is_doubtful = by_number and (len(columns) > 1 or not counts.var.index.equals(wanted))
    if is_doubtful:
        note += " The model knows its genes only by number, which is right only for the same list."
    if len(missing) or best != INDEX or is_doubtful:
        logger.warning("%s", note)
    matrix = counts_of(counts.matrix, counts.var.set_axis(renamed), wanted)
    return AlignedCounts(matrix, missing, note, renamed)


def _as_wanted(names: pd.Series, ours: pd.Series, *, fold: bool) -> pd.Index:
    """For each name, the label of the entry of ``ours`` that is that gene, or a missing value."""
    ours = ours[ours != ""]
    if fold:
        names, ours = names.str.upper(), ours.str.upper()
    exact, loose = (
        form(names).map(dict(zip(form(ours), ours.index, strict=True))).astype(object)
        for form in (without_version, lasting_form)
    )
    # A name that is rewritten must not take a gene that the data has under its own.
    loose = loose.mask(loose.isin(exact.dropna()))
    return pd.Index(exact.where(exact.notna().to_numpy(), loose.to_numpy()), dtype=object)


def _likely_cause(wanted: pd.Index, columns: dict[str, pd.Series], *, folded: bool) -> str:
    if all(map(is_numbering, columns.values())):
        return "Its genes are only numbered. Add their symbols or ids as a column of var."
    in_any_case, as_written = (
        max(
            _as_wanted(names, wanted.to_series(), fold=fold).nunique() for names in columns.values()
        )
        for fold in (True, False)
    )
    if not folded and in_any_case > 2 * as_written + 0.1 * len(wanted):
        return (
            f"{in_any_case:,} match in another letter case, so the species probably differs. "
            "Rename the genes to their orthologues, or set ignore_gene_case=true to match by "
            "spelling."
        )
    ours, theirs = _id_prefix(wanted.to_series()), {_id_prefix(names) for names in columns.values()}
    if ours not in theirs and ours and any(theirs):
        return "The Ensembl ids are of another species. Rename the genes to their orthologues."
    if ours not in theirs:
        has, needs = ("symbols", "Ensembl ids") if ours else ("Ensembl ids", "symbols")
        return f"The model uses {needs} and the data {has}. Add the {needs} as a column of var."
    return "The file probably holds a subset of the genes, or another species. Supply all genes."


def _id_prefix(names: pd.Series) -> str:
    """ENSG, ENSMUSG and so on for Ensembl ids, and "" for symbols."""
    return names.astype(str).str.extract(r"^(ENS[A-Z]*)\d{6}")[0].fillna("").mode()[0]
