"""One fit of one method, timed and scored by scib-metrics."""

import logging
import time
import warnings
from typing import Any

import anndata as ad
import numpy as np

from benchmarks import cases, peers
from benchmarks.kept import Result
from cellweave.data.record import embedding_arrays
from cellweave.graph.neighbours import nearest_neighbours
from cellweave.io.markers import read_markers
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.hvae.params import HVAEParams
from cellweave.methods.preprocess.cells import collect_cells
from cellweave.methods.preprocess.genes import select_genes
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.pipelines.cleanup import nodes as cleanup
from cellweave.pipelines.hvae.nodes import embed_cells, train_model


def prepare(adata: ad.AnnData) -> ad.AnnData:
    """The cells without their labels, as ``preprocess`` leaves them."""
    cells = collect_cells(
        ad.AnnData(adata.X, adata.obs[["batch"]], adata.var),
        None,
        "batch",
        None,
        PreprocessParams(),
    )
    return select_genes(cells, read_markers(), PreprocessParams())[0]


def fit(adata: ad.AnnData, seed: int, options: dict[str, Any]) -> tuple[np.ndarray, float]:
    """The pipeline's own nodes. Gene selection is not timed."""
    cells = prepare(adata)
    start = time.perf_counter()
    checkpoint, _ = train_model(cells, HVAEParams.parse(options), seed, "cpu")
    embedding = embed_cells(cells, checkpoint, "cpu")[0]["embedding"]
    return embedding, time.perf_counter() - start


def cleaned(adata: ad.AnnData, embedding: np.ndarray, seed: int) -> ad.AnnData:
    """What the nodes of ``cleanup`` make of an embedding, without the labels."""
    cells = prepare(adata)
    samples, clues = cleanup.check_samples_and_markers(cells, None, None, None, "cpu")
    arrays = embedding_arrays(cells, embedding)
    arrays, cells = cleanup.clean_cells(arrays, cells, samples, CleanupParams(), seed)
    return cleanup.name_clusters(arrays, cells, clues, seed)[-1]


def cellweave(case: str, seed: int, options: dict[str, Any]) -> Result:
    adata = cases.load(case, seed)
    embedding, seconds = fit(adata, seed, options)
    return {"seconds": seconds, **score(case, peers.variable_genes(adata), embedding)}


def peer(name: str, case: str, seed: int) -> Result:
    adata = peers.variable_genes(cases.load(case, seed))
    embedding, seconds = peers.PEERS[name](adata, seed)
    return {"seconds": seconds, **score(case, adata, embedding)}


def score(case: str, adata: ad.AnnData, embedding: np.ndarray) -> Result:
    from scib_metrics.benchmark import Benchmarker

    adata.obsm["embedding"] = embedding
    logging.getLogger("scib_metrics").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        benchmarker = Benchmarker(
            adata,
            "batch",
            "label",
            ["embedding"],
            pre_integrated_embedding_obsm_key="X_pca",
            progress_bar=False,
        )
        benchmarker.benchmark()
    result = benchmarker.get_results(min_max_scale=False).loc["embedding"].astype(float).to_dict()
    if case in cases.LONE_TYPES:
        batches = adata.obs["batch"].to_numpy()
        lone = adata.obs["label"].isin(cases.LONE_TYPES[case]).to_numpy()
        neighbours = nearest_neighbours(embedding, 15)[lone]
        # A neighbour from another batch is always of another type.
        result["Apart"] = np.mean(lone[neighbours] & (batches[neighbours] == batches[lone, None]))
    return result
