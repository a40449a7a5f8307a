"""What the filter drops, and cleanup beside the published recipe: python -m benchmarks.cleanup"""

import time

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.manifold import trustworthiness
from sklearn.metrics import roc_auc_score

from benchmarks import cases, measure, peers
from cellweave.graph.neighbours import nearest_neighbours
from cellweave.methods.cleanup.cleaning import Cleaned, clean
from cellweave.methods.cleanup.params import CleanupParams, preset_values
from cellweave.methods.cleanup.simulation import MIXTURE, make_rare, plant_mixtures
from cellweave.methods.cleanup.verdict import disagrees
from cellweave.methods.hvae.simulation import simulate_batches

# Cells and types. The seeds differ from those that the defaults were chosen on.
SIMULATIONS = [(300, 4), (2000, 3), (2000, 6), (6000, 6), (6000, 12)]
FIRST_SEED = 200
RARE = "type 1"
SETTINGS = {"defaults": CleanupParams(), "preset": CleanupParams.parse(preset_values("published"))}


def cleaned(adata: ad.AnnData, embedding: np.ndarray, params: CleanupParams, seed: int) -> Cleaned:
    batches = adata.obs["batch"].to_numpy(dtype=str)
    return clean(embedding, params, seed, counts=adata.X, batches=batches)


def simulated(n_cells: int, n_types: int, seed: int) -> list[dict]:
    """One data set with 5% mixtures, and a clean one with a 0.5% type, each through the HVAE."""
    mixed = plant_mixtures(simulate_batches(n_cells, n_types=n_types, seed=seed), 0.05, seed)
    more = round(n_cells * (n_types + 1) / n_types)
    pure = make_rare(simulate_batches(more, n_types=n_types + 1, seed=seed), RARE, 0.005)
    embeddings = [measure.fit(adata, seed, {})[0] for adata in (mixed, pure)]
    is_mixture, is_rare = mixed.obs["label"] == MIXTURE, pure.obs["label"] == RARE
    rows = []
    for name, params in SETTINGS.items():
        first = cleaned(mixed, embeddings[0], params, seed)
        second = cleaned(pure, embeddings[1], params, seed)
        scores = {
            "AUROC": roc_auc_score(is_mixture, -first.confidence),
            "mixtures dropped": 1 - first.kept[is_mixture].mean(),
            "clean kept": second.kept.mean(),
            "rare kept": second.kept[is_rare].mean(),
        }
        rows.append({"settings": name, "cells": n_cells, "types": n_types, **scores})
    return rows


def map_quality(embedding: np.ndarray, points: np.ndarray) -> dict[str, float]:
    """The share of each cell's nearest neighbours that are also its nearest in the map."""
    near, mapped = (nearest_neighbours(p, 50) for p in (embedding, points))
    kept = {f"{k} kept": (near[:, :k, None] == mapped[:, None, :k]).any(2).mean() for k in (15, 50)}
    return kept | {"trustworthiness": trustworthiness(embedding, points, n_neighbors=15)}


def real() -> None:
    rows, timings = [], []
    peers.published_cleanup(np.random.default_rng(0).normal(size=(300, 5)))  # compiles, untimed
    for case in ("kang_ifnb", "kang_donors"):
        adata = cases.load(case, 0)
        for seed in cases.SEEDS:
            embedding = measure.fit(adata, seed, {})[0]
            start = time.perf_counter()
            result = cleaned(adata, embedding, SETTINGS["defaults"], seed)
            ours = time.perf_counter() - start
            odd = disagrees(adata.obs["label"].to_numpy(dtype=str), result.clusters)
            shares = {"dropped disagree": odd[~result.kept], "kept disagree": odd[result.kept]}
            rows.append({"data": case, "kept": result.kept.mean()})
            rows[-1] |= {name: values.mean() for name, values in shares.items()}
            if case == "kang_donors":
                start = time.perf_counter()
                points = peers.published_cleanup(embedding)
                theirs = time.perf_counter() - start
                for name, seconds, tsne in [
                    ("cellweave", ours, result.tsne),
                    ("published", theirs, points),
                ]:
                    timings.append(
                        {"method": name, "seconds": seconds, **map_quality(embedding, tsne)}
                    )
    print(pd.DataFrame(rows).groupby("data").mean().round(3).to_string())
    print(pd.DataFrame(timings).groupby("method").mean().round(4).to_string(), flush=True)


def simulations() -> None:
    rows = [
        row
        for size in SIMULATIONS
        for seed in cases.SEEDS
        for row in simulated(*size, FIRST_SEED + seed)
    ]
    print(pd.DataFrame(rows).groupby(["settings", "cells", "types"]).mean().round(3).to_string())


if __name__ == "__main__":
    real()
    simulations()
