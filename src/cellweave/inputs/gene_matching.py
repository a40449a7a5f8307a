"""Finding a model's genes in new data."""

import logging
from dataclasses import dataclass

import pandas as pd
from scipy import sparse

from cellweave.errors import InputError, listing
from cellweave.inputs.counts import Counts, is_gene
from cellweave.inputs.genes import INDEX, counts_of, identifiers, without_version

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
    counts: Counts, wanted: pd.Index, *, ignore_case: bool = False, besides: pd.Index | None = None
) -> AlignedCounts:
    """Match by the gene names, or by the ``var`` column that holds more of ``wanted``.

    The genes in ``besides`` are named too, but need not be there.
    """
    known = wanted if besides is None else wanted.union(besides, sort=False)
    columns = identifiers(counts.var)
    genes = is_gene(counts.var)
    renamed = {
        name: _as_wanted(column, known, fold=ignore_case) for name, column in columns.items()
    }
    # Versions can tell two of the model's genes apart, so an exact name comes first.
    renamed[INDEX] = counts.var.index.where(counts.var.index.isin(known), renamed[INDEX])
    best = max(renamed, key=lambda name: renamed[name][genes].nunique())
    missing = wanted.difference(renamed[best][genes].dropna(), sort=False)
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
    if len(missing) or best != INDEX:
        logger.warning("%s", note)
    matrix = counts_of(counts.matrix, counts.var.set_axis(renamed[best]), wanted)
    return AlignedCounts(matrix, missing, note, renamed[best])


def _as_wanted(names: pd.Series, wanted: pd.Index, *, fold: bool) -> pd.Index:
    """Each name as ``wanted`` spells it, and missing where that has no such gene."""
    keys = without_version(wanted.to_series())
    if fold:
        names, keys = names.str.upper(), keys.str.upper()
    return pd.Index(names.map(dict(zip(keys, wanted, strict=True))), dtype=object)


def _likely_cause(wanted: pd.Index, columns: dict[str, pd.Series], *, folded: bool) -> str:
    in_any_case = max(_as_wanted(names, wanted, fold=True).nunique() for names in columns.values())
    as_written = max(_as_wanted(names, wanted, fold=False).nunique() for names in columns.values())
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
