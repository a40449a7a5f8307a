"""The types that clusters find, beside Harmony and scanpy: python -m benchmarks.clusters"""

import numpy as np
import pandas as pd

from benchmarks import biology, cases, designs, measure, peers, truth

_FOUND = 0.7


def compared(case: str, seed: int) -> dict[str, float]:
    cells = designs.source(case)
    if is_one_batch := "batch" not in cells.obs:
        cells.obs["batch"] = "all"
    embed = peers.pca if is_one_batch else peers.harmony
    usual = peers.usual_clusters(embed(peers.variable_genes(cells), seed)[0])
    cleaned = measure.cleaned(cells, measure.fit(cells, seed, {})[0], seed)
    ours = cleaned.obs["clusters"].to_numpy(str)
    row = {"labels": cells.obs["label"].nunique()}
    for name, clusters in [("usual", usual), ("cellweave", ours)]:
        found = truth.types_found(clusters, cells) >= _FOUND
        row |= {f"{name} clusters": len(np.unique(clusters)), f"{name} types": found.sum()}
    print(case, seed, *row.values(), "missed:", *found.index[~found][:8], flush=True)
    return row


def main() -> None:
    means = {
        case: pd.DataFrame([compared(case, seed) for seed in cases.SEEDS]).mean()
        for case in [*biology.REAL, "pancreas_velocity", "forebrain_velocity"]
    }
    print(pd.DataFrame(means).T.round(1).to_string())


if __name__ == "__main__":
    main()
