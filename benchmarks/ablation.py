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
    {"likelihood": "nb"},
    {"dispersion": "gene-cell"},
    {"prior_components": 1},
    {"shared_base_prior": False},
    {"library_kl": "marginalized"},
    {"library_kl": "original"},
    {"batch_offsets": False},
    {"encode_covariates": False},
    {"decoder_covariates": True},
    {"mmd_weight": 10},
    {"batch_mmd_weight": 0},
    {"gene_factor": 0},
    {"use_gene_contrastive": False},
    {"kl_warmup_epochs": 0},
    {"kl_weight_max": 1},
    {"input_dropout": 0},
    {"sampler": "domain"},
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
