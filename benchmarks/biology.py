"""Whether integration keeps the cell types, beside the peers: python -m benchmarks.biology

The peers' results are kept in results/biology.json. Delete that file to run them again.
"""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd

from benchmarks import cases, designs, measure, peers, truth
from benchmarks.kept import Result, kept

REAL = ["kang_ifnb", "pancreas_tech", "zeisel_cortex", "kang_donors", "baron_species"]
REAL += ["onek1k_donors", "motor_cortex_genes"]


def load(case: str, seed: int) -> ad.AnnData:
    return designs.named(case, seed) if case in designs.NAMED else cases.load(case, seed)


def score(embedding: np.ndarray, cells: ad.AnnData) -> Result:
    """``cells`` holds the uncorrected principal components."""
    purities = truth.purities(embedding, cells)
    return {
        "purity": purities.mean(),
        "mixing": truth.mixings(embedding, cells).mean(),
        "worst change": (purities - truth.purities(cells.obsm["X_pca"], cells)).min(),
    }


def peer(name: str, case: str, seed: int) -> Result:
    cells = peers.variable_genes(load(case, seed))
    return score(peers.PEERS[name](cells, seed)[0], cells)


def peer_rows(case: str) -> list[dict]:
    """scVI is slow, so it has one seed."""
    return [
        {"data": case, "method": name}
        | kept("biology.json", f"{case} {name} {seed}", partial(peer, name, case, seed))
        for name in peers.PEERS
        for seed in cases.SEEDS[: 1 if name == "scVI" else None]
    ]


def main() -> None:
    for case in [*designs.NAMED, *REAL]:
        rows = peer_rows(case)
        for seed in cases.SEEDS:
            cells = load(case, seed)
            scores = score(measure.fit(cells, seed, {})[0], peers.variable_genes(cells))
            rows.append({"data": case, "method": "cellweave"} | scores)
        means = pd.DataFrame(rows).groupby(["data", "method"], sort=False).mean()
        print(means.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
