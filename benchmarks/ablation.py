"""What each part of the HVAE adds: python -m benchmarks.ablation [SEED ...]

Prints the scIB total with one option changed at a time, as the mean over the seeds.
"""

import sys
from typing import Any

import numpy as np

from benchmarks import cases, measure
from cellweave.methods.hvae.params import PRESETS

CHANGES: list[dict[str, Any]] = [
    {},
    {"alignment": "assumed"},
    {"batch_offsets": False},
    {"batch_mmd_weight": 0},
    {"muon_factor": 0},
    {"latent_dim": 20},
    {"likelihood": "zinb"},
    {"prior_components": 1},
    {"gene_factor": 0},
]
VARIANTS = {
    " ".join(f"{name}={value}".lower() for name, value in change.items()) or "defaults": change
    for change in CHANGES
} | {f"preset={name}": values for name, values in PRESETS.items()}


def main() -> None:
    seeds = [int(seed) for seed in sys.argv[1:]] or cases.SEEDS
    print("| Change |", " | ".join(cases.REAL), "|")
    for name, options in VARIANTS.items():
        totals = [
            np.mean([measure.cellweave(case, seed, options)["Total"] for seed in seeds])
            for case in cases.REAL
        ]
        print(f"| `{name}` |", " | ".join(f"{total:.3f}" for total in totals), "|", flush=True)


if __name__ == "__main__":
    main()
