"""False discoveries and power of differential splicing: python -m benchmarks.differential"""

import argparse
import time
import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.methods.splicing.differential import differential_splicing
from cellweave.methods.splicing.simulation import simulate_splicing

# These differ from the seeds that the method was chosen on.
SEEDS = range(200, 210)
N_CELLS, N_EVENTS, N_TYPES = 900, 1000, 3
FDR = 0.05
# Each gives the settings of equal shares of the events.
NOISE = {
    "even": [{"sample_effect": 0.3, "interaction_effect": 0.15}],
    "uneven": [
        {"sample_effect": sd, "interaction_effect": sd / 2, "concentration": concentration}
        for sd, concentration in [(0, 1), (0.1, 30), (0.2, 3), (0.4, 1), (0.8, 10)]
    ],
    "none": [{}],
}
REPLICATED = [(design, n) for design in ("crossed", "nested", "mixed") for n in (2, 3, 6)]
CASES = [
    *[(design, n, noise) for noise in ("even", "uneven") for design, n in REPLICATED],
]


def simulated(design: str, per_label: int, noise: str, seed: int) -> ad.AnnData:
    """In the mixed design, each sample lacks one type and has unequal shares of the others."""
    n_samples = {"crossed": 1, "nested": N_TYPES, "mixed": N_TYPES / (N_TYPES - 1)}[design]
    parts = [
        simulate_splicing(
            N_CELLS * (3 if design == "mixed" else 1),
            N_EVENTS // len(NOISE[noise]),
            n_samples=int(np.ceil(n_samples * per_label)),
            design="nested" if design == "nested" else "crossed",
            seed=seed * 10 + number,
            **settings,
        )
        for number, settings in enumerate(NOISE[noise])
    ]
    # Each part has its cells in another order, with the same number in each group.
    parts = [part[part.obs.sort_values(["label", "sample"]).index] for part in parts]
    var = pd.concat(
        [part.var.assign(event_id=part.var["event_id"] + f"-{n}") for n, part in enumerate(parts)]
    )
    counts = sparse.hstack([part.X for part in parts], "csr")
    adata = ad.AnnData(counts, parts[0].obs.copy(), var.set_axis(map(str, range(len(var)))))
    if design != "mixed":
        return adata
    label, sample = (pd.factorize(adata.obs[key], sort=True)[0] for key in ("label", "sample"))
    kept = np.array([0, 0.2, 0.8])[(label + sample) % N_TYPES]
    return adata[np.random.default_rng(seed).random(len(adata)) < kept]


def scores(adata: ad.AnnData) -> dict[str, float]:
    events = pd.factorize(adata.var["event_id"])[0]
    labels, samples = (adata.obs[key].to_numpy(str) for key in ("label", "sample"))
    table = differential_splicing(adata.X, events, labels, samples).table
    is_changed = adata.var["is_changed"].to_numpy()[table["junction"]]
    is_found = table["fdr"] <= FDR
    return {
        "false discoveries": (is_found & ~is_changed).sum() / max(is_found.sum(), 1),
        "power": is_found[is_changed].mean(),
        "null p < 0.05": (table["p_value"][~is_changed].dropna() < 0.05).mean(),
        "untested": (table["untested"] != "").mean(),
    }


def designs() -> pd.DataFrame:
    means = {
        case: pd.DataFrame(scores(simulated(*case, seed)) for seed in SEEDS).mean()
        for case in CASES
    }
    return pd.DataFrame(means).T.rename_axis(["design", "samples a label", "sample effects"])


def real(path: str) -> pd.DataFrame:
    """Cells with no samples, under their own labels and under shuffled ones."""
    adata = ad.read_h5ad(path)
    counts = sparse.csr_matrix(adata.layers["cell_by_junction_matrix"])
    events, labels = pd.factorize(adata.var["event_id"])[0], adata.obs["label"].to_numpy(str)
    shuffled = {f"shuffled {s}": np.random.default_rng(s).permutation(labels) for s in SEEDS}
    rows = {}
    for name, given in ({"real": labels} | shuffled).items():
        table = differential_splicing(counts, events, given, np.full(len(given), "all")).table
        p_value = table["p_value"].dropna()
        rows[name] = {"tested": len(p_value)} | {
            f"p < {level}": (p_value < level).mean() for level in (0.05, 0.001)
        }
    return pd.DataFrame(rows).T


def cost() -> str:
    adata = simulate_splicing(20_000, 32_000, n_types=30, n_samples=36, observed=0.1)
    events = pd.factorize(adata.var["event_id"])[0]
    labels, samples = (adata.obs[key].to_numpy(str) for key in ("label", "sample"))
    tracemalloc.start()
    start = time.perf_counter()
    differential_splicing(adata.X, events, labels, samples)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    return f"{adata.shape}, {adata.X.nnz:,} entries: {seconds:.0f} s, {peak / 1e9:.2f} GB extra"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", metavar="H5AD", help="test these cells, then shuffle the labels")
    parser.add_argument("--cost", action="store_true", help="time and memory on 20,000 cells")
    arguments = parser.parse_args()
    if arguments.cost:
        print(cost())
    else:
        print((real(arguments.real) if arguments.real else designs()).round(4).to_string())


if __name__ == "__main__":
    main()
