"""What cleanup drops of junk and of real cells, beside Scrublet: python -m benchmarks.junk"""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from sklearn.metrics import average_precision_score

from benchmarks import designs, measure
from benchmarks.kept import Result, kept

DYING, DOUBLET = "dying", "doublet"
# The data, its capture, and the two types whose sums are planted; any two, if there are none.
CASES = {
    "blood": ("kang_ifnb", "CTRL", "CD4 Memory T", "CD14 Mono"),
    "blood, any pair": ("kang_ifnb", "STIM"),
    "donor": ("kang_donors", 0, "CD4 T cells", "B cells"),
    "islets": ("pancreas_tech", 0, "alpha", "beta"),
    "cortex": ("zeisel_cortex", 0),
    "embryo": ("pancreas_velocity", None, "Ductal", "Beta"),
    "wells": ("motor_cortex_genes", None),
    "pool": ("onek1k_donors", None),
}
HELD_OUT = {
    "blood, B and T": ("kang_ifnb", "STIM", "B", "CD4 Naive T"),
    "second donor": ("kang_donors", 1, "NK cells", "CD14+ Monocytes"),
    "third donor": ("kang_donors", 2),
    "exocrine": ("pancreas_tech", 1, "ductal", "beta"),
    "islets, any pair": ("pancreas_tech", 2),
    "second cortex": ("zeisel_cortex", 1),
    "forebrain": ("forebrain_velocity", None),
}
_MOST_CELLS, _MITOCHONDRIAL = 2500, 13


def planted(case: str, seed: int) -> ad.AnnData:
    """A tenth more cells that are dying, and a twentieth that are doublets."""
    name, capture, *pair = (CASES | HELD_OUT)[case]
    cells, rng = designs.source(name), np.random.default_rng(seed)
    if capture is not None:
        by_size = cells.obs["batch"].value_counts().index
        cells = cells[
            cells.obs["batch"] == (by_size[capture] if isinstance(capture, int) else capture)
        ]
    cells = cells[rng.permutation(cells.n_obs)[:_MOST_CELLS], ~cells.var_names.str.match("(?i)MT-")]
    counts, labels, n = cells.X.toarray().astype(int), cells.obs["label"].to_numpy(), cells.n_obs

    def with_mitochondria(table: np.ndarray, odds: np.ndarray | float) -> np.ndarray:
        rates = table.sum(1, keepdims=True) * odds / _MITOCHONDRIAL
        return np.hstack([table, rng.poisson(rates, (len(table), _MITOCHONDRIAL))])

    dying = with_mitochondria(rng.binomial(counts[rng.choice(n, n // 10)], 0.25), 1)
    counts = with_mitochondria(counts, rng.gamma(6, 0.04 / 6, (n, 1)))
    # Pairs of one broad type cannot be told from a deep cell.
    broad = pd.Series(labels).str.replace(r".*(Mono|T\b).*", r"\1", regex=True).str[:3].to_numpy()
    first, second = rng.integers(n, size=(2, 200 * n))
    fits = (labels[first] == pair[0]) & (labels[second] == pair[1]) if pair else True
    chosen = np.flatnonzero(fits & (bool(pair) | (broad[first] != broad[second])))[: n // 20]
    table = np.vstack([counts, dying, counts[first[chosen]] + counts[second[chosen]]])
    labels = [*labels, *[DYING] * len(dying), *[DOUBLET] * len(chosen)]
    obs = pd.DataFrame({"batch": "one", "label": labels}, map(str, range(len(labels))))
    genes = [*cells.var_names, *(f"MT-{number}" for number in range(_MITOCHONDRIAL))]
    return ad.AnnData(sparse.csr_matrix(table, dtype=np.int32), obs, pd.DataFrame(index=genes))


def scrublet(case: str, seed: int) -> Result:
    adata = planted(case, seed)
    # Its scores do not depend on the threshold.
    sc.pp.scrublet(adata, threshold=0.25, use_approx_neighbors=False)
    is_doublet = adata.obs["label"] == DOUBLET
    return {"Scrublet's": average_precision_score(is_doublet, adata.obs["doublet_score"])}


def score(adata: ad.AnnData, obs: pd.DataFrame) -> dict:
    labels = adata.obs["label"].astype(str)
    by_label = obs["kept"].groupby(labels).agg(["mean", "size"])
    real = by_label.drop([DYING, DOUBLET]).query("size >= 15")["mean"]
    return {
        **by_label["mean"][[DYING, DOUBLET]],
        "real": obs["kept"][~labels.isin([DYING, DOUBLET])].mean(),
        "worst type": real.min(),
        "that type": real.idxmin(),
        "AUPRC": average_precision_score(labels == DOUBLET, obs["doublet_score"]),
    }


def main() -> None:
    rows = {}
    for case in CASES | HELD_OUT:
        adata = planted(case, 0)
        obs = measure.cleaned(adata, measure.fit(adata, 0, {})[0], 0).obs
        rows[case] = score(adata, obs) | kept("scrublet.json", case, partial(scrublet, case, 0))
    print(pd.DataFrame.from_dict(rows, "index").round(3).to_string())


if __name__ == "__main__":
    main()
