"""A name for each cluster, with its evidence."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import UNKNOWN, in_natural_order
from cellweave.data.gene_identity import identifiers, lasting_form
from cellweave.methods.cleanup.markers import Profiles
from cellweave.methods.cleanup.panel import COMPANY, HORMONE_LEVEL, HORMONES, PANEL

# A gene is fully on in a cluster from this share of its cells, and of the highest cluster's level.
_DETECTED, _OF_HIGHEST = 0.25, 0.25
_ENOUGH = 0.55
# A second type with this share of the first's support is named with it.
_TIED = 0.92


class Signature(NamedTuple):
    """Each marker is the data's genes that can stand for it, by the names that were given."""

    name: str
    markers: list[dict[str, str]]
    needed: list[dict[str, str]] = []  # noqa: RUF012
    barred: list[dict[str, str]] = []  # noqa: RUF012
    # Markers that the data lacks count half against a type.
    absent: int = 0


class Clues(NamedTuple):
    # What a reference calls each cell.
    labels: np.ndarray | None
    signatures: list[Signature]


def signatures_in(var: pd.DataFrame, table: pd.DataFrame | None) -> list[Signature]:
    """The user's ``table`` of ``type`` and ``gene``, or else the panel, among the data's genes."""
    names = pd.concat(identifiers(var).values())
    known = dict(zip(lasting_form(names).str.upper()[::-1], names.index[::-1], strict=True))

    def found(words: list[str]) -> dict[str, str]:
        forms = lasting_form(pd.Series(words)).str.upper()
        return {word: known[form] for word, form in zip(words, forms, strict=True) if form in known}

    if table is not None:
        by_type = {str(n): found(list(genes)) for n, genes in table.groupby("type")["gene"]}
        if not any(by_type.values()):
            raise InputError(
                f"None of the genes in type_markers ({listing(table['gene'], 4)}) is among the "
                f"data's ({listing(var.index, 4)})."
            )
        return [Signature(n, [{k: v} for k, v in g.items()]) for n, g in by_type.items() if g]
    signatures = []
    for name, text in ((name, text) for name, texts in PANEL.items() for text in texts):
        genes = {word: found(word.lstrip("*!").split("|")) for word in text.split()}
        wanted = [markers for word, markers in genes.items() if word[0] != "!"]
        needed, barred = ([m for word, m in genes.items() if word[0] == sign] for sign in "*!")
        if len(markers := list(filter(None, wanted))) > 1:
            signatures.append(Signature(name, markers, needed, barred, len(wanted) - len(markers)))
    return signatures


def suggest_names(
    clusters: np.ndarray, kept: np.ndarray, profiles: Profiles, clues: Clues
) -> pd.DataFrame:
    """``cluster``, ``name`` and ``evidence``. The reference's word counts before the markers'."""
    nothing = pd.DataFrame({"name": UNKNOWN, "evidence": ""}, in_natural_order(clusters))
    found = [] if clues.labels is None else [_by_labels(clusters[kept], clues.labels[kept])]
    table = pd.concat([*found, _by_markers(profiles, clues.signatures), nothing])
    return table[~table.index.duplicated()].loc[nothing.index].rename_axis("cluster").reset_index()


def _by_markers(profiles: Profiles, signatures: list[Signature]) -> pd.DataFrame:
    """``name`` and ``evidence`` for the clusters that some signature fits."""
    levels, detected = profiles
    on = (detected / _DETECTED).clip(upper=1) * (levels / levels.max() / _OF_HIGHEST).clip(upper=1)
    for marker in (marker for signature in signatures for marker in signature.needed):
        for gene in (marker[name] for name in HORMONES if name in marker and marker[name] in on):
            on[gene] = np.minimum(on[gene], levels[gene] / HORMONE_LEVEL)
    fits = [
        (cluster, signature.name, *_support(signature, row))
        for cluster, row in on.fillna(0).iterrows()
        for signature in signatures
    ]
    table = pd.DataFrame(fits, columns=["cluster", "name", "support", "evidence"])
    table = table[table["support"] >= _ENOUGH]
    for name, company in COMPANY.items():
        if any(s.name == name and s.needed for s in signatures) and not company & set(
            table["name"]
        ):
            table = table[table["name"] != name]
    table = table.sort_values("support", ascending=False).drop_duplicates(["cluster", "name"])
    table = table[table["support"] >= _TIED * table.groupby("cluster")["support"].transform("max")]
    table = table[table.groupby("cluster")["name"].transform("size") <= 2]
    return table.groupby("cluster").agg({"name": " / ".join, "evidence": "; ".join})


def _support(signature: Signature, on: pd.Series) -> tuple[float, str]:
    def best(marker: dict[str, str]) -> tuple[float, str]:
        return max(((on.get(gene, 0), name) for name, gene in marker.items()), default=(0, ""))

    markers = list(map(best, signature.markers))
    shown = [name for strength, name in markers if strength >= 0.5]
    if len(shown) < min(2, len(markers)):
        return 0, ""
    support = sum(strength for strength, _ in markers) / (len(markers) + signature.absent / 2)
    support *= np.prod([best(marker)[0] for marker in signature.needed])
    support *= np.prod([1 - best(marker)[0] ** 2 / 2 for marker in signature.barred])
    return support, f"{len(shown)} of {len(markers)} markers: {', '.join(shown)}"


def _by_labels(clusters: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """The same, for the clusters in which most cells have one of a classifier's ``labels``."""
    shares = pd.crosstab(clusters, labels, normalize="index")
    evidence = shares.max(axis=1).map("the reference calls {:.0%} of its cells so".format)
    table = pd.DataFrame({"name": shares.idxmax(axis=1), "evidence": evidence})
    return table[(shares.max(axis=1) > 0.5) & (table["name"] != UNKNOWN)]
