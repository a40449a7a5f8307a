"""cellweave beside PCA, Harmony and scVI: python -m benchmarks.integration

The peers' results are kept in results/peers.json. Delete that file to run them again.
benchmarks.speed gives the speed ratio.
"""

from functools import partial

import pandas as pd

from benchmarks import cases, measure, peers
from benchmarks.kept import kept

# scVI is slow, so it runs on the real data alone, and only once on the largest.
SCVI_SEEDS = {"kang_ifnb": cases.SEEDS, "baron_species": cases.SEEDS, "kang_donors": (0,)}


def main() -> None:
    rows = []
    for case in cases.ALL:
        for seed in cases.SEEDS:
            results = {"cellweave": measure.cellweave(case, seed, {})}
            for name in peers.PEERS:
                if name != "scVI" or seed in SCVI_SEEDS.get(case, ()):
                    run = partial(measure.peer, name, case, seed)
                    results[name] = kept("peers.json", f"{case} {name} {seed}", run)
            for name, result in results.items():
                print(
                    case, name, seed, f"{result['Total']:.3f} {result['seconds']:.1f} s", flush=True
                )
                rows.append({"data": case, "method": name, **result})
    means = pd.DataFrame(rows).groupby(["data", "method"], sort=False).mean()
    columns = ["Total", "Bio conservation", "Batch correction", "Apart", "seconds"]
    print(means[columns].round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
