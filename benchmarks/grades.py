"""hvae's grades, made without labels, against the truth: python -m benchmarks.grades [FIRST LAST]

The checks were tuned on the designs below 30.
"""

import sys
from typing import Any

import pandas as pd

from benchmarks import biology, designs, measure, peers
from cellweave.methods.hvae.comparison import compare_with_pca

_ASSUMED = {"alignment": "assumed", "muon_factor": 0}
_UNCORRECTED = {"batch_mmd_weight": 0, "batch_offsets": False, "encode_covariates": False}
SETTINGS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "over-corrected": _ASSUMED | {"batch_mmd_weight": 600, "latent_dim": 20},
    "under-corrected": _ASSUMED | _UNCORRECTED,
}
_HARM, _LEAST_MIXING = 0.15, 0.7


def graded(number: int, setting: str) -> dict[str, Any]:
    cells = designs.drawn(number)
    embedding = measure.fit(cells, number, SETTINGS[setting])[0]
    verdict = compare_with_pca(measure.prepare(cells), embedding, number).verdict
    scores = biology.score(embedding, peers.variable_genes(cells))
    truth = "batches apart" if scores["mixing"] < _LEAST_MIXING else "sound"
    truth = "a type harmed" if scores["worst change"] < -_HARM else truth
    row = {"setting": setting, "truth": truth, "grade": verdict.grade}
    figures = f"{scores['worst change']:.2f} {scores['mixing']:.2f}"
    print(number, cells.uns["design"], *row.values(), figures, verdict.headline, sep=" | ")
    return row


def main() -> None:
    first, last = map(int, sys.argv[1:]) if sys.argv[1:] else (30, 65)
    rows = []
    for number in range(first, last + 1):
        rows.append(graded(number, "defaults"))
        if number % 2 == 0:
            rows.append(graded(number, "over-corrected"))
        elif number % 3 != 1:  # the others have no batch effect to leave
            rows.append(graded(number, "under-corrected"))
    table = pd.DataFrame(rows)
    print(pd.crosstab([table["truth"], table["setting"]], table["grade"], margins=True))


if __name__ == "__main__":
    main()
