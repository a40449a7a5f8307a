"""Finding a panel of markers among the data's genes."""

from dataclasses import dataclass

import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.data.gene_identity import identifiers, lasting_form, without_version

MAX_MARKERS = 5000


@dataclass(frozen=True)
class MarkerPanel:
    names: tuple[str, ...]
    is_default: bool = False


@dataclass(frozen=True)
class MarkerMatch:
    """The data's own names for the markers, and a sentence on how they were found."""

    genes: list[str]
    note: str
    complete: bool


def match_markers(panel: MarkerPanel, var: pd.DataFrame, *, ignore_case: bool) -> MarkerMatch:
    """Find the panel among the genes of ``var``, which are those that the data has counts for."""
    known = pd.concat(identifiers(var), names=["source", "gene"]).rename("name").reset_index()
    known["folded"] = known["name"].str.upper()
    wanted = without_version(pd.Series(_split_lists(panel.names, set(known["folded"]))))
    # A marker that R has rewritten, here or in the data, takes the data's spelling.
    rewritten = lasting_form(wanted).map(
        dict(zip(lasting_form(known["name"]), known["name"], strict=True))
    )
    wanted = wanted.where(
        wanted.isin(known["name"]) | rewritten.isna(), rewritten
    ).drop_duplicates()
    exact = wanted.isin(known["name"])
    other_case = ~exact & wanted.str.upper().isin(known["folded"])

    # CD3E against Cd3e points to another species; cd3e, or a stray one, is only how it was typed.
    other_species = other_case & ~wanted.str.islower() & ~wanted.str.upper().str.startswith("ENS")
    mismatch = ""
    if other_species.sum() > exact.sum() and not ignore_case:
        example = wanted[other_species].iloc[0]
        theirs = known["name"][known["folded"] == example.upper()].iloc[0]
        mismatch = (
            f"{other_species.sum()} markers match only in another letter case ({example!r} against "
            f"the data's {theirs!r}), which suggests another species. To match them anyway, set "
            "preprocess.ignore_marker_case=true."
        )
    found = exact | other_case
    if panel.is_default and (mismatch or found.mean() < 0.5):
        cause = mismatch or (
            f"Only {found.sum()} of its {len(wanted)} genes are expressed here (another tissue or "
            "species, or ids with no symbols). To use the head, set markers to a file of your own."
        )
        note = "The default marker panel (human immune cells) does not fit this data, so training "
        return MarkerMatch([], f"{note}goes without the marker head. {cause}", complete=False)
    if mismatch:
        raise InputError(mismatch)
    if not found.any():
        raise InputError(
            f"None of the markers ({listing(wanted, 4)}) is among the expressed genes "
            f"({listing(var.index, 4)}). Use the data's species, and its symbols or ids."
        )

    hits = known[known["name"].isin(wanted) | known["folded"].isin(wanted[other_case].str.upper())]
    hits = hits.drop_duplicates("gene")
    if len(hits) > MAX_MARKERS:
        raise InputError(f"{len(hits):,} markers is more than the limit of {MAX_MARKERS:,}.")
    note = (
        f"Found {found.sum()} of {len(wanted)} {'default ' * panel.is_default}markers, by "
        f"{listing(hits['source'].unique())}. Absent or not expressed: {listing(wanted[~found])}."
    )
    return MarkerMatch(hits["gene"].tolist(), note, complete=bool(found.all()))


def _split_lists(names: tuple[str, ...], genes: set[str]) -> list[str]:
    """Split a field at its spaces if it is mostly genes, so that a title's words stay out."""
    split = []
    for name in names:
        words = name.split()
        is_list = sum(word.upper() in genes for word in words) > len(words) / 2
        split += words if is_list else [name]
    return split
