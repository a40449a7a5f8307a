"""One fit of the splicing model, scored on hidden events or by labels."""

import time
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from benchmarks import cases
from benchmarks.kept import Result
from cellweave import EDDISPLICE
from cellweave.data.junctions.layers import EVENT
from cellweave.io.junctions.reading import read_junctions
from cellweave.methods.splicing import evaluation


def chen() -> ad.AnnData:
    adata = read_junctions(cases.DATA / "chen_junctions.h5ad")
    return evaluation.by_event(adata, np.arange(adata.n_obs))


def shuffled(adata: ad.AnnData, seed: int) -> ad.AnnData:
    """Each event's reads, shuffled among the cells that observe it."""
    rng, counts = np.random.default_rng(seed), adata.X.toarray()
    for columns in adata.var.groupby(EVENT, observed=True).indices.values():
        rows = np.flatnonzero(counts[:, columns].any(1))
        counts[np.ix_(rows, columns)] = counts[np.ix_(rng.permutation(rows), columns)]
    return ad.AnnData(sparse.csr_matrix(counts), adata.obs, adata.var)


def fitted(adata: ad.AnnData, seed: int, **options: Any) -> tuple[EDDISPLICE, Result]:
    unlabelled = ad.AnnData(adata.X, var=adata.var)
    EDDISPLICE.setup_anndata(unlabelled)
    start = time.perf_counter()
    model = EDDISPLICE(unlabelled, seed=seed, **options)
    model.train(device="cpu")
    seconds = time.perf_counter() - start
    labels = adata.obs["label"].to_numpy(dtype=str)
    accuracy = evaluation.label_accuracy(model.get_latent_representation(), labels)
    return model, {"seconds": seconds, "accuracy": accuracy}


def on_hidden_events(adata: ad.AnnData, seed: int, **options: Any) -> Result:
    visible, hidden = evaluation.hide_events(evaluation.most_variable_events(adata), seed)
    model, result = fitted(visible, seed, **options)
    errors = evaluation.hidden_errors(model, visible, hidden)
    return result | {name: errors[name] for name in ("rmse", "junction_mean_rmse")}
