"""Markers' figures against SciPy's and scikit-learn's, their null, and the names they give."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from cellweave import InputError
from cellweave.graph.clusters import kmeans
from cellweave.methods.cleanup import naming
from cellweave.methods.cleanup.markers import find_markers
from cellweave.methods.hvae.simulation import simulate_batches


def markers_of(adata, clusters):
    return find_markers(adata, np.asarray(clusters, str), np.ones(len(clusters), bool), 0)


def suggested(adata, table=None):
    labels = adata.obs["label"].to_numpy(str)
    clues = naming.Clues(None, naming.signatures_in(adata.var, table))
    names = naming.suggest_names(labels, labels != "", markers_of(adata, labels)[1], clues)
    return names.set_index("cluster")["name"]


def test_markers_are_the_planted_genes_with_the_right_figures():
    names = ["RPL13", *(f"marker{n}" for n in range(1, 9))]
    adata = simulate_batches(300, 100, n_types=3, markers=names)
    table = markers_of(adata, adata.obs["label"])[0]
    for number, (_, rows) in enumerate(table.groupby("cluster")):
        found = set(rows.query("p_adjusted < 0.01")["gene"][:8])
        assert set(names[3 * number : 3 * number + 3]) - found <= {"RPL13"}
    assert "RPL13" not in set(table["gene"])
    levels = 1e4 * adata.to_df().div(adata.to_df().sum(axis=1), axis=0)
    for row in table[::7].itertuples():
        inside, values = adata.obs["label"] == row.cluster, levels[row.gene]
        assert row.auc == pytest.approx(roc_auc_score(inside, values), abs=2e-3)
        assert row.detected == pytest.approx((values[inside] > 0).mean(), abs=1e-3)
        fold = np.log2(values[inside].mean() / values[~inside].mean())
        assert row.log2_fold_change == pytest.approx(fold, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_clusters_cut_from_noise_have_no_significant_marker(seed):
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(0, 1, 200) * rng.lognormal(0, 0.3, (800, 1)) * rng.gamma(1, 1, (800, 200))
    counts = rng.poisson(rates)
    logs = np.log1p(300 * counts / counts.sum(1, keepdims=True))
    clusters = kmeans(PCA(5, random_state=0).fit_transform(logs), 4, 0)
    table = markers_of(ad.AnnData(sparse.csr_matrix(counts)), clusters)[0]
    usual = stats.mannwhitneyu(logs[clusters == 0], logs[clusters != 0]).pvalue
    assert usual.min() * 800 < 1e-6
    assert table["p_adjusted"].min() > 0.05


def test_the_panel_names_blood_and_nothing_where_it_lacks_the_types(real_data, monkeypatch):
    names = suggested(blood := real_data("kang_ifnb"))
    assert names[["CD4 Naive T", "CD8 T", "NK", "B", "CD14 Mono"]].tolist() == [
        *("T cell", "T cell", "NK cell", "B cell", "monocyte")
    ]
    blood.var_names = blood.var_names.str.capitalize()
    assert suggested(blood).equals(names)
    others = {name: genes for name, genes in naming.PANEL.items() if "CD" in "".join(genes)}
    monkeypatch.setattr(naming, "PANEL", others)
    islets = suggested(real_data("pancreas_tech"))[["alpha", "beta", "delta", "acinar", "ductal"]]
    assert (islets == "unknown").all()


def test_a_users_table_names_only_the_clusters_that_show_its_genes():
    adata = simulate_batches(300, 100, n_types=3, markers=[f"M{n}" for n in range(9)])
    adata = adata[:, :9].copy()
    labels = pd.factorize(adata.obs["label"], sort=True)[0]
    adata.X = sparse.csr_matrix(9 * (labels[:, None] == np.arange(9) // 3))
    table = pd.DataFrame({"type": ["x", "x", "y", "y"], "gene": ["m0", "M1", "M4", "absent"]})
    assert suggested(adata, table).tolist() == ["x", "y", "unknown"]
    with pytest.raises(InputError, match="None of the genes in type_markers"):
        suggested(adata, table.assign(gene="absent"))
