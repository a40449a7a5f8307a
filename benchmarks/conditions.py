"""``compare`` on real donors in random arms, beside two peers: python -m benchmarks.conditions"""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats
from scipy import sparse

import cellweave
from benchmarks import cases, designs
from cellweave.data.linear import false_discovery_rates

FDR, NULLS, REPEATS = 0.05, 20, 3
ARMS = (3, 5, 10, 20)
# Of the genes, and what a change leaves of their counts in one arm.
_CHANGED, _LEFT = 0.1, 0.4


def dealt(per_arm: int, rng: np.random.Generator) -> ad.AnnData:
    cells = designs.source("onek1k_donors")
    donors = rng.permutation(np.unique(cells.obs["batch"].to_numpy(str)))[: 2 * per_arm]
    cells.obs["arm"] = cells.obs["batch"].map(
        dict(zip(donors, ["control", "treated"] * per_arm, strict=True))
    )
    return cells[cells.obs["arm"].notna()].copy()


def planted(per_arm: int, seed: int) -> tuple[ad.AnnData, pd.Index]:
    """Each donor keeps from a third to all of its cells. Changed genes are thinned in one arm."""
    cells = dealt(per_arm, rng := np.random.default_rng([per_arm, seed]))
    kept = rng.uniform(1 / 3, 1, 2 * per_arm)[pd.factorize(cells.obs["batch"])[0]]
    cells = cells[rng.random(cells.n_obs) < kept].copy()
    thinned_in = rng.choice(
        ["control", "treated", ""], cells.n_vars, p=[_CHANGED / 2] * 2 + [1 - _CHANGED]
    )
    rates = np.where(cells.obs["arm"].to_numpy(str)[:, None] == thinned_in, _LEFT, 1)
    cells.X = sparse.csr_matrix(rng.binomial(cells.X.toarray().astype(int), rates))
    return cells, cells.var_names[thinned_in != ""]


def by_hand(cells: ad.AnnData, design: str = "~arm", sample: str = "batch") -> pd.DataFrame:
    """scanpy's sums, then PyDESeq2 with its defaults for each label. One FDR covers them all."""
    tables = []
    for label in cells.obs["label"].unique():
        own = cells[cells.obs["label"] == label]
        sums = sc.get.aggregate(own, sample, "sum")
        samples = own.obs.astype(str).groupby(sample).first().loc[sums.obs_names]
        if samples["arm"].value_counts().reindex(["control", "treated"]).fillna(0).min() >= 2:
            counts = sums.to_df("sum").astype(int)
            with warnings.catch_warnings(action="ignore"):
                model = DeseqDataSet(
                    counts=counts, metadata=samples, design=design, n_cpus=1, quiet=True
                )
                model.deseq2()
                test = DeseqStats(model, ["arm", "treated", "control"], n_cpus=1, quiet=True)
                test.summary()
            tables.append(test.results_df.reset_index(names="gene").assign(group=label))
    table = pd.concat(tables)
    return table.assign(fdr=false_discovery_rates(table["pvalue"].to_numpy()))


def between_cells(cells: ad.AnnData) -> pd.DataFrame:
    tables = []
    for label in cells.obs["label"].unique():
        own = cells[cells.obs["label"] == label].copy()
        if own.obs["arm"].value_counts().min() >= 2:
            sc.pp.normalize_total(own)
            sc.pp.log1p(own)
            sc.tl.rank_genes_groups(own, "arm", reference="control", method="wilcoxon")
            tables.append(sc.get.rank_genes_groups_df(own, "treated"))
    table = pd.concat(tables).rename(columns={"names": "gene"})
    return table.assign(fdr=false_discovery_rates(table["pvals"].to_numpy()))


def with_changes() -> None:
    for per_arm in ARMS:
        rows = []
        for seed in range(REPEATS):
            cells, changed = planted(per_arm, seed)
            ours = cellweave.compare(cells, "arm").genes
            for name, table in [
                ("cellweave", ours),
                ("PyDESeq2", by_hand(cells)),
                ("Wilcoxon", between_cells(cells)),
            ]:
                is_true = table["gene"][table["fdr"] < FDR].isin(changed)
                power = is_true.sum() / len(changed) / cells.obs["label"].nunique()
                rows.append(
                    {"method": name, "FDR": (~is_true).sum() / max(len(is_true), 1), "power": power}
                )
        print(
            per_arm,
            pd.DataFrame(rows).groupby("method").mean().round(3).to_dict("index"),
            flush=True,
        )


def without_changes() -> None:
    rows = []
    for seed in range(NULLS):
        found = cellweave.compare(dealt(20, np.random.default_rng(seed)), "arm")
        rows.append(
            {name: (getattr(found, name)["fdr"] < FDR).any() for name in ("genes", "abundance")}
        )
    print(
        f"Of {NULLS} nulls, those with a discovery:", pd.DataFrame(rows).sum().to_dict(), flush=True
    )


def paired() -> None:
    cells = cases.load("glioblastoma_drug", 0)
    cells.obs["arm"] = np.where(cells.obs["condition"] == "panobinostat", "treated", "control")
    cells.obs["label"] = "all"
    alone, pairs = (
        cellweave.compare(cells, "arm", "sample", covariates=c).genes for c in (None, "patient")
    )
    both = pairs.merge(
        by_hand(cells, "~patient + arm", "sample"), on="gene", suffixes=("", "_peer")
    )
    print(
        "Unpaired, paired, by hand:",
        *((v < FDR).sum() for v in (alone["fdr"], both["fdr"], both["fdr_peer"])),
    )
    print(
        "Largest difference in change:",
        (both["log2_fold_change"] - both["log2FoldChange"]).abs().max(),
        flush=True,
    )


if __name__ == "__main__":
    paired()
    with_changes()
    without_changes()
