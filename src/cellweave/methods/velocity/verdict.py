"""What the evidence says about a velocity."""

from typing import NamedTuple

import pandas as pd

from cellweave.core.errors import listing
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
    "between_fits": Check(
        "Independent fits",
        "Lowest mean cosine between the arrows of this fit and two on separate halves of the genes",
        0.3,
        0.5,
        "Fits on separate halves of the genes disagree.",
    ),
    "lead": Check(
        "Unspliced leads",
        "How well unspliced foretells the change in spliced, along arrows fitted on other genes",
        0.08,
        0.12,
        "Unspliced counts say little about the coming change in spliced, as in a steady state.",
    ),
    "with_steady_state": Check(
        "Steady-state model",
        "Mean cosine with the arrows of the steady-state model",
        0.1,
        0.3,
        "The steady-state model does not support these directions.",
    ),
}
_MOST_UNSPLICED = 0.5
_TURNED = "Arrows are never reversed for you."


def judge(scores: dict[str, float], transitions: pd.DataFrame) -> Verdict:
    results = {name: check.result(scores[name]) for name, check in CHECKS.items()}
    doubts = [CHECKS[name].failure for name, result in results.items() if result != "pass"]
    is_bad = "fail" in results.values()
    # Swapped layers reverse every arrow, and pass every check.
    if (share := scores.get("unspliced_share", 0)) > _MOST_UNSPLICED:
        doubts.append(
            f"{share:.0%} of the counts are unspliced. Either the layers are swapped, and the "
            "arrows point backwards, or these are nuclei, which the model fits poorly."
        )
    if len(scored := transitions.dropna()):
        backwards = scored[(scored["map"] < 0) & (scored["space"] < 0)]
        is_bad |= scored["space"].mean() <= 0 or 2 * len(backwards) >= len(scored)
        if len(backwards):
            names = listing(backwards["source"] + " → " + backwards["target"], 4)
            doubts.append(
                f"Arrows run against {len(backwards)} of the {len(scored)} known transitions: "
                f"{names}. {_TURNED}"
            )
        elif scored["space"].mean() <= 0:
            doubts.append(f"On average, arrows run against the known transitions. {_TURNED}")
    if is_bad:
        return Verdict("bad", "These velocities are not to be trusted.", " ".join(doubts))
    if doubts:
        return Verdict("care", "Use these velocities with care.", " ".join(doubts))
    detail = (
        "Genes are dynamic, and independent fits and the steady-state model agree on direction."
    )
    if transitions.dropna().empty:
        detail += (
            " All of them share the kinetic model's assumptions: name transitions that you know of "
            "to test it from outside."
        )
    else:
        ours, plain = transitions[["space", "steady_state_space"]].mean()
        detail += f" No known transition runs backwards, and their CBDir is {ours:.2f}."
        if plain >= ours:
            detail += f" The steady-state model does as well on them, with {plain:.2f}."
    return Verdict("good", "These velocities are trustworthy.", detail)
