"""What the evidence says about a velocity."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cellweave.core.errors import listing
from cellweave.data.columns import UNLABELLED
from cellweave.report.verdict import Verdict


class Check(NamedTuple):
    title: str
    meaning: str
    fails_below: float
    passes_from: float
    failure: str

    def result(self, score: float) -> str:
        return (
            "pass" if score >= self.passes_from else "weak" if score >= self.fails_below else "fail"
        )


CHECKS = {
    "dynamic_genes": Check(
        "Dynamic genes",
        "Share of genes that fit clearly worse once shuffled within a group of cells",
        0.3,
        0.6,
        "Few genes fit better than shuffled values do.",
    ),
    "certainty": Check(
        "Certainty",
        "Median cosine of a cell's sampled velocities with their mean",
        0.5,
        0.8,
        "Posterior samples point in different directions.",
    ),
    "departure": Check(
        "Away from rest",
        "How many times further from a steady state the median gene is than in a null from the "
        "same counts",
        1.2,
        1.35,
        "Unspliced counts follow spliced ones as closely as they do at rest.",
    ),
    "coupling": Check(
        "Within cell types",
        "Median cosine between the two layers' differences from neighbouring cells; near 0 once "
        "unspliced counts are shuffled within types",
        -np.inf,
        0.09,
        "Within a cell type, unspliced counts say nothing about spliced ones.",
    ),
    "own_coupling": Check(
        "Within single cells",
        "The same for each cell's own counts, which a shuffle leaves at 0 in data of any size",
        -np.inf,
        0.01,
        "A cell's unspliced counts fit its neighbours' spliced counts as well as its own.",
    ),
    "lead": Check(
        "Unspliced leads",
        "How well unspliced foretells the change in spliced, along a flow from other genes, beyond "
        "the null",
        -np.inf,
        0.05,
        "The counts do not settle the direction: the arrows rest on an assumed or given start.",
    ),
    "between_fits": Check(
        "Independent fits",
        "Lowest mean cosine between these arrows and the flows of two separate halves of the genes",
        0.3,
        0.5,
        "Separate halves of the genes disagree.",
    ),
    "with_steady_state": Check(
        "Steady-state model",
        "Mean cosine with the arrows of the steady-state model",
        -np.inf,
        0.3,
        "The steady-state model does not support these directions.",
    ),
    "with_guide": Check(
        "Without guidance",
        "Mean cosine between the guided arrows and the flow from the counts alone",
        -np.inf,
        0.3,
        "Without root and time_key, the counts point elsewhere.",
    ),
}
SUPPORTED = "supported"
_MOST_UNSPLICED = 0.5
_LEAST_Z = 3
_LEAST_AGREEMENT = 0.2
# A transition's CBDir within this of 0 is no direction.
_LEAST_CBDIR = 0.05


def support_of(groups: pd.DataFrame, scores: dict[str, float]) -> np.ndarray:
    """What the counts say about each group's arrows. A ``lead`` is along the tested flows."""
    is_clear = (groups["lead"].abs() >= CHECKS["lead"].passes_from) & (
        groups["z"].abs() >= _LEAST_Z
    )
    is_clear &= groups["agreement"].abs() >= _LEAST_AGREEMENT
    for name in ("departure", "coupling", "own_coupling"):
        is_clear &= scores.get(name, np.inf) >= CHECKS[name].passes_from
    is_along = groups["lead"] * groups["agreement"] > 0
    return np.select([is_clear & is_along, is_clear], [SUPPORTED, "contradicted"], "no support")


def directions_of(transitions: pd.DataFrame) -> np.ndarray:
    both = transitions[["map", "space"]]
    clear = np.sign(both.where(both.abs() >= _LEAST_CBDIR, 0)).sum(axis=1)
    cases = [both.isna().any(axis=1), clear == 2, clear < 0]
    return np.select(cases, ["not neighbours", "forwards", "backwards"], "no direction")


def judge(scores: dict[str, float], groups: pd.DataFrame, transitions: pd.DataFrame) -> Verdict:
    results = {name: check.result(scores[name]) for name, check in CHECKS.items() if name in scores}
    doubts = [CHECKS[name].failure for name, result in results.items() if result != "pass"]
    # Without counts there is no other test of a steady state.
    is_bad = "fail" in results.values() or ("departure" not in scores and results["lead"] != "pass")
    # Swapped layers reverse every arrow, and pass every check.
    if (share := scores.get("unspliced_share", 0)) > _MOST_UNSPLICED:
        doubts.append(
            f"{share:.0%} of the counts are unspliced. Either the layers are swapped, and the "
            "arrows point backwards, or these are nuclei, which the model fits poorly."
        )
    cells = groups.groupby("support")["cells"].sum()
    if not doubts and cells.get(SUPPORTED, 0) <= cells.get("contradicted", 0):
        doubts.append("Few cells' arrows have support from their own counts.")
    scored = transitions.dropna()
    named = (scored["source"] + " → " + scored["target"]).groupby(directions_of(scored)).agg(list)
    if backwards := named.get("backwards", []):
        is_bad |= scored["space"].mean() <= 0 or 2 * len(backwards) >= len(scored)
        doubts.append(
            f"Arrows run against {len(backwards)} of the {len(scored)} known transitions: "
            f"{listing(backwards, 4)}. Arrows are never reversed for you."
        )
    notes = _places(groups, named.get("no direction", []))
    if 2 * len(named.get("no direction", [])) > len(scored):
        doubts.append("Most known transitions have no direction.")
    if "with_guide" in scores:
        notes.append("The fit was guided by root or time_key, which this verdict does not count.")
    if is_bad:
        return Verdict("bad", "These velocities are not to be trusted.", " ".join(doubts))
    if doubts:
        return Verdict("care", "Use these velocities with care.", " ".join(doubts + notes))
    detail = ["Genes are dynamic, and separate halves of them agree on direction.", *notes]
    if scored.empty:
        detail.append(
            "These checks share the kinetic model's assumptions: name transitions that you know "
            "of to test it from outside."
        )
    elif "with_guide" not in scores:
        ours, plain = scored[["space", "steady_state_space"]].mean()
        detail.append(f"The known transitions' CBDir is {ours:.2f}.")
        if plain >= ours:
            detail.append(f"The steady-state model does as well on them, with {plain:.2f}.")
    return Verdict("good", "These velocities are trustworthy.", " ".join(detail))


def _places(groups: pd.DataFrame, undirected: list[str]) -> list[str]:
    named = groups[groups["group"] != UNLABELLED].groupby("support")["group"].agg(list)
    sentences = {
        "Do not read the faded arrows in {}: they have no support.": named.get("no support"),
        "In {}, the cells' own counts speak against the arrows.": named.get("contradicted"),
        "There is no direction in {}.": undirected,
    }
    return [sentence.format(listing(names, 6)) for sentence, names in sentences.items() if names]
