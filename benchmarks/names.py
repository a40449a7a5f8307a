"""The built-in panel's names against the published labels: python -m benchmarks.names"""

import numpy as np
import pandas as pd

from benchmarks import designs, measure
from cellweave.data.columns import UNKNOWN

# For each name, a pattern of the labels that it is right for.
RIGHT = {
    "T cell": r"CD[48].*T|T act|t_cell|cd4",
    "NK cell": "NK",
    "B cell": r"B\b|bmem",
    "monocyte": "(?i).*mono",
    "macrophage": "(?i)macrophage|Pvm",
    "microglia": "Mgl|Macrophage",
    "dendritic cell": "DC|Dendritic",
    "plasmacytoid dendritic cell": "pDC",
    "mast cell": "mast",
    "platelet": "Mk|Mega",
    "erythroid cell": "Eryth",
    "endothelial cell": "(?i)endo|Vend",
    "fibroblast or stellate cell": ".*stellate",
    "pericyte, stellate or smooth muscle cell": ".*stellate|Peric|Vsmc",
    "Schwann cell": "schwann",
    "neuron": r"(?i).*(pyr|neuro)|Int|L\d|Vip|Lamp5|Sst|Pvalb|Sncg",
    "astrocyte": "Astro",
    "oligodendrocyte": "Oligo",
    "oligodendrocyte precursor": "OPC|Oligo1",
    **{f"{n} cell": f"(?i){n}" for n in "alpha beta delta gamma epsilon acinar ductal".split()},
}
# The last two are embryos, whose progenitors the panel does not cover.
DATA = ["kang_ifnb", "pancreas_tech", "zeisel_cortex", "baron_species"]
DATA += ["pancreas_velocity", "forebrain_velocity"]


def main() -> None:
    for name in DATA:
        adata = designs.source(name)
        adata.obs["batch"] = adata.obs.get("batch", "one")
        obs = measure.cleaned(adata, measure.fit(adata, 0, {})[0], 0).obs
        names, labels = obs["cluster_name"].astype(str), adata.obs["label"]
        right = [(names == n) & labels.str.match(pattern) for n, pattern in RIGHT.items()]
        outcome = np.select([np.any(right, 0), names == UNKNOWN], ["right", UNKNOWN], "wrong")
        print(name, pd.Series(outcome).value_counts(normalize=True).round(3).to_dict())
        missed = pd.DataFrame({"label": labels, "name": names})[outcome != "right"]
        print("  ", missed.value_counts().head(8).to_dict(), flush=True)


if __name__ == "__main__":
    main()
