"""Velocity's direction and accuracy beside the peers': python -m benchmarks.velocity"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from benchmarks import cases, velovi
from benchmarks.kept import Result, kept
from cellweave import VELOVI
from cellweave.methods.velocity.graph import VelocityGraph, stored_neighbours
from cellweave.methods.velocity.params import VelocityParams
from cellweave.methods.velocity.preparation import prepare
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.methods.velocity.steady_state import steady_state_velocity

# The seeds differ from those that the defaults were chosen on.
FIRST_SEED = 300
_SMALL = {"n_cells": 500, "n_genes": 150}
SIMULATIONS: dict[str, dict[str, Any]] = {
    "simulated": {},
    "shallow": _SMALL | {"depth": 0.15},
    "branching": _SMALL | {"n_branches": 3},
    "mostly repressed": _SMALL | {"repressed_share": 0.8},
    "boosted": _SMALL | {"boosted_share": 0.4},
    "cycle": _SMALL | {"is_cycle": True},
    "uneven capture": _SMALL | {"capture_spread": 0.6},
    "falling share": _SMALL | {"capture_trend": 1 / 3},
    "rising share": _SMALL | {"capture_trend": 3},
}
TISSUES = ["pancreas", "forebrain", "pancreas thinned", "forebrain thinned"]
PEER_SEEDS = {"simulated": cases.SEEDS}

Method = Callable[[ad.AnnData, int], tuple[ad.AnnData, np.ndarray, Result]]


def load(case: str, seed: int) -> ad.AnnData:
    if case in SIMULATIONS:
        return simulate_velocity(**SIMULATIONS[case], seed=FIRST_SEED + seed)
    adata, rng = cases.load(f"{case.split()[0]}_velocity", seed), np.random.default_rng(0)
    if case.endswith("thinned"):
        for name in ("spliced", "unspliced"):
            adata.layers[name].data = rng.binomial(adata.layers[name].data, 0.25)
            adata.layers[name].eliminate_zeros()
    adata.uns["scoring"] = f"{case.split()[0]}_scoring"
    return adata


def cellweave(
    adata: ad.AnnData, seed: int, **options: Any
) -> tuple[ad.AnnData, np.ndarray, Result]:
    if options.get("root"):
        options["root"] = adata.uns["transitions"][0][0]
    if options.get("time_key"):
        steps = {adata.uns["transitions"][0][0]: 0}
        for source, target in adata.uns["transitions"]:
            steps[target] = steps[source] + 1
        adata.obs["stage"] = adata.obs["label"].map(steps).astype(int)
    params = VelocityParams.parse(options)
    cells = prepare(adata, params, seed)[0]
    start = time.perf_counter()
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells, seed=seed, **params.of_model())
    model.train(device="cpu")
    seconds = time.perf_counter() - start
    return cells, model.get_velocity(n_samples=25, return_numpy=True), {"seconds": seconds}


def steady_state(adata: ad.AnnData, seed: int) -> tuple[ad.AnnData, np.ndarray, Result]:
    cells = velovi.prepared(adata)
    return cells, steady_state_velocity(cells.layers["Ms"], cells.layers["Mu"]), {}


def peer(adata: ad.AnnData, seed: int) -> tuple[ad.AnnData, np.ndarray, Result]:
    cells = velovi.prepared(adata)
    return cells, *velovi.velocity(cells, seed)


def direction(adata: ad.AnnData, cells: ad.AnnData, velocity: np.ndarray) -> Result:
    """CBDir on a fixed graph and fixed layouts, which no method sees."""
    scoring = cases.load(adata.uns["scoring"], 0)
    neighbours = stored_neighbours(scoring.obsp["distances"])
    graph = VelocityGraph.of(velocity, cells.layers["Ms"], neighbours)
    known = adata.obs["label"].to_numpy(dtype=str), adata.uns["transitions"].tolist()
    umap, pca = (graph.cbdir(scoring.obsm[key], *known) for key in ("X_umap", "X_pca"))
    return {"CBDir UMAP": np.mean(umap), "CBDir PCA": np.mean(pca), "lowest": min(umap)}


def accuracy(adata: ad.AnnData, cells: ad.AnnData, velocity: np.ndarray) -> Result:
    """Over the dynamic genes that a method kept."""
    dynamic = adata.var_names[adata.var["is_dynamic"]]
    found = pd.DataFrame(velocity, adata.obs_names, cells.var_names).filter(dynamic)
    correlations = found.corrwith(adata.to_df("true_velocity")[found.columns]).fillna(0)
    return {"correlation": correlations.median(), "dynamic kept": found.shape[1] / len(dynamic)}


def scored(method: Method, case: str, seed: int) -> Result:
    adata = load(case, seed)
    cells, velocity, cost = method(adata, seed)
    score = direction if case in TISSUES else accuracy
    return {"genes": cells.n_vars, **score(adata, cells, velocity), **cost}


def peer_result(case: str, seed: int) -> Result:
    return kept("velovi.json", f"{case} {seed}", partial(scored, peer, case, seed))


def main() -> None:
    guided = {
        "root": partial(cellweave, root=True),
        "time_key": partial(cellweave, time_key="stage"),
    }
    for case in sys.argv[1:] or [*TISSUES, *SIMULATIONS]:
        methods: dict[str, Method] = {"steady state": steady_state, "cellweave": cellweave}
        methods |= guided if case in TISSUES[:2] else {}
        rows = {("veloVI", seed): peer_result(case, seed) for seed in PEER_SEEDS.get(case, [0])}
        for name, method in methods.items():
            rows |= {(name, seed): scored(method, case, seed) for seed in cases.SEEDS}
        table = pd.DataFrame(rows).T
        print(case, table.groupby(level=0).mean().round(3), sep="\n")
        print("cellweave by seed", table.loc["cellweave"].round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
