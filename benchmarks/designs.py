"""Uneven study designs, made from labelled public cells, whose right answer is known."""

from collections.abc import Callable

import anndata as ad
import numpy as np
from scipy import sparse

from benchmarks import cases

Mixes = dict[str, dict[str, int]]

_CD4, _CD8, _B, _NK = (f"{name} cells" for name in ("CD4 T", "CD8 T", "B", "NK"))
_CD14, _CD16 = "CD14+ Monocytes", "FCGR3A+ Monocytes"
_PROGENITORS = {"Ductal": 280, "Ngn3 low EP": 80, "Ngn3 high EP": 200, "Pre-endocrine": 180}
_ISLETS = _PROGENITORS | {"Epsilon": 40, "Delta": 20}
# Cells of one experiment, so there is no batch effect.
_BLOOD: dict[str, Mixes] = {
    "skewed": {"a": {_CD4: 950, _CD14: 50}, "b": {_CD4: 50, _CD14: 950}},
    "cd4_or_cd8": {"a": {_CD4: 500, _B: 150, _CD14: 350}, "b": {_CD8: 500, _B: 150, _CD14: 350}},
    "tiny_batch": {"a": {_CD4: 1100, _B: 300, _CD14: 600}, "b": {_NK: 20}},
    "disjoint": {"a": {_CD4: 650, _CD8: 150, _B: 200}, "b": {_CD14: 650, _CD16: 200, _NK: 150}},
    "sorted_types": {name: {name: 400} for name in (_CD4, _CD8, _B, _NK, _CD14)},
}
NAMED = [*_BLOOD, "alpha_or_beta", "nk_or_cd8"]

_WITH_BATCHES = ["kang_ifnb", "pancreas_tech", "zeisel_cortex", "kang_donors", "motor_cortex_genes"]
_SOURCES = [*_WITH_BATCHES, "pancreas_velocity", "onek1k_donors"]
_MOST_CELLS = 1800


def named(name: str, seed: int) -> ad.AnnData:
    rng = np.random.default_rng(seed)
    if name in _BLOOD:
        return _dealt(source("kang_donors"), _BLOOD[name], rng)
    if name == "alpha_or_beta":
        mixes = {"a": {"Alpha": 200} | _ISLETS, "b": {"Beta": 200} | _ISLETS}
        return _with_effect(_dealt(source("pancreas_velocity"), mixes, rng), 0.2, rng)
    lacking = {("CTRL", "DC"), ("CTRL", "CD8 T"), ("STIM", "CD16 Mono"), ("STIM", "NK")}
    return _without(source("kang_ifnb"), lambda batch, label: (batch, label) in lacking)


def drawn(number: int) -> ad.AnnData:
    """A random design. Its batches are in turn real, free of any effect, and given one."""
    rng, kind = np.random.default_rng([7, number]), number % 3
    sources = _SOURCES if kind else _WITH_BATCHES
    cells = source(name := sources[number // 3 % len(sources)])
    if kind:
        if "batch" in cells.obs and name in ("kang_ifnb", "pancreas_tech"):
            cells = cells[cells.obs["batch"] == cells.obs["batch"].mode()[0]]
        cells = _dealt(cells, _random_mixes(cells, rng), rng)
        cells = _with_effect(cells, rng.uniform(0.1, 0.5), rng) if kind == 2 else cells
    else:
        batches = rng.permutation(cells.obs["batch"].value_counts().index[:5])[: rng.integers(2, 5)]
        cells = cells[cells.obs["batch"].isin(batches)]
        common = cells.obs["label"].value_counts().index[:7]
        lone = rng.permutation(common)[: rng.integers(3)]
        home = dict(zip(lone, batches, strict=False))
        cells = _without(cells, lambda batch, label: home.get(label, batch) != batch)
        cells = cells[np.sort(rng.permutation(cells.n_obs)[:_MOST_CELLS])].copy()
    cells.uns["design"] = f"{name}, {('real', 'no', 'simulated')[kind]} effect"
    return cells


def source(name: str) -> ad.AnnData:
    cells = cases.load(name, 0)
    counts = cells.layers.get("spliced", cells.X)
    obs = cells.obs.filter(["batch", "label"]).astype(str)
    return ad.AnnData(counts, obs, cells.var[[]])


def _random_mixes(cells: ad.AnnData, rng: np.random.Generator) -> Mixes:
    """Uneven shares of up to ten types, of which up to two are each in one batch alone."""
    sizes = cells.obs["label"].value_counts()[:10].clip(upper=_MOST_CELLS // 5)
    n_batches = rng.integers(2, 5)
    shares = rng.dirichlet(np.full(n_batches, rng.choice([1.0, 5.0])), len(sizes))
    for batch, row in enumerate(rng.permutation(len(sizes))[: rng.integers(3)]):
        shares[row] = np.arange(n_batches) == batch
    numbers = (shares.T * sizes.to_numpy()).astype(int)
    return {f"batch {b}": dict(zip(sizes.index, row, strict=True)) for b, row in enumerate(numbers)}


def _dealt(cells: ad.AnnData, mixes: Mixes, rng: np.random.Generator) -> ad.AnnData:
    labels, batches = cells.obs["label"].to_numpy(), np.full(cells.n_obs, "", object)
    for batch, mix in mixes.items():
        for label, size in mix.items():
            free = np.flatnonzero((labels == label) & (batches == ""))
            batches[rng.choice(free, size, replace=False)] = batch
    cells = cells[batches != ""].copy()
    cells.obs["batch"] = batches[batches != ""].astype(str)
    return cells


def _with_effect(cells: ad.AnnData, least: float, rng: np.random.Generator) -> ad.AnnData:
    """Each batch captures each gene at its own rate, from ``least`` to 1."""
    codes, names = cells.obs["batch"].factorize()
    rates, entries = rng.uniform(least, 1, (len(names), cells.n_vars)), cells.X.tocoo()
    kept = rng.binomial(entries.data.astype(int), rates[codes[entries.row], entries.col])
    cells.X = sparse.csr_matrix((kept, entries.coords), entries.shape)
    cells.X.eliminate_zeros()
    return cells


def _without(cells: ad.AnnData, is_absent: Callable[[str, str], bool]) -> ad.AnnData:
    return cells[
        ~np.array(list(map(is_absent, cells.obs["batch"], cells.obs["label"], strict=True)))
    ].copy()
