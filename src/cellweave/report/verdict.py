"""What a result is worth. Every pipeline's grade has these meanings.

good: every check that could be made passed, for every group of cells.
care: part of the result is doubtful or could not be checked. Look before using that part.
bad:  a check shows the result to be wrong. Do not use it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

Grade = Literal["good", "care", "bad"]


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    headline: str
    detail: str
    # The cells that set the grade, if it is not about all of them.
    group: str | None = None

    def metrics(self) -> dict[str, str | None]:
        return {"verdict": self.headline, "grade": self.grade, "worst_group": self.group}


def severity(grade: str) -> int:
    return get_args(Grade).index(grade)


def worst(findings: Iterable[Verdict]) -> Verdict:
    """The first of the worst findings, with the details of all."""
    ranked = sorted(findings, key=lambda finding: -severity(finding.grade))
    return replace(ranked[0], detail=" ".join(filter(None, (f.detail for f in ranked))))
