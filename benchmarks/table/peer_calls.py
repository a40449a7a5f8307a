"""The peers' work for the same rows, set up as their tutorials do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

import cellweave
from benchmarks import scarches_settings as tutorial
from benchmarks.command import measured
from benchmarks.kept import stored
from benchmarks.table.commands import results_of
from benchmarks.table.inputs import SIZES, Inputs
from benchmarks.table.own_calls import VELOVI_QUERIES, variable_genes
from benchmarks.table.stopwatch import Stopwatch

_QUIET = {"accelerator": "cpu", "enable_progress_bar": False}
_TIMED_EPOCHS = {"small": 10, "large": 2}


def steps(watch: Stopwatch, inputs: Inputs) -> None:
    import scanpy as sc

    from benchmarks import peers

    for package in ("scanpy", "scvi"):
        watch.command(f"import {package}", partial(measured, "-c", f"import scanpy, {package}"))
    adata = watch("Reading h5ad", partial(sc.read_h5ad, inputs.path("counts")))
    embedding = np.load(results_of("hvae", inputs) / "hvae" / "embedding.npz")["embedding"]
    peers.select_genes(adata[:300])  # these compile, untimed
    peers.published_cleanup(embedding[:300])
    watch("Gene selection", partial(peers.select_genes, adata))
    watch("Neighbours, Leiden, t-SNE, vote", partial(peers.published_cleanup, embedding))


def scvi(watch: Stopwatch, inputs: Inputs) -> None:
    """scVI for the embedding, and scArches for new cells."""
    from scvi.model import SCVI

    cells, new = variable_genes(inputs)
    watch("HVAE.setup_anndata", lambda: SCVI.setup_anndata(cells, batch_key="batch"))
    fresh = partial(SCVI, cells, n_layers=2, n_latent=30, gene_likelihood="nb")
    model = _train(watch, "HVAE.train", fresh, tutorial.EPOCHS["scvi"])
    _save_and_load(watch, inputs, "HVAE", model)
    for name in ("get_latent_representation", "get_normalized_expression"):
        watch(f"HVAE.{name}", getattr(model, name))
    reference = _trained(partial(SCVI, cells, **tutorial.MODEL), 1)

    def mapped(epochs: int) -> np.ndarray:
        query = partial(SCVI.load_query_data, new.copy(), reference)
        return _trained(query, epochs, **tutorial.SURGERY).get_latent_representation()

    watch.training("HVAE.map_query", mapped, tutorial.EPOCHS["scarches"], _TIMED_EPOCHS[watch.size])


def scanvi(watch: Stopwatch, inputs: Inputs) -> None:
    from scvi.model import SCANVI, SCVI

    cells, new = variable_genes(inputs)
    new.obs["label"] = "Unknown"
    watch("SimCLR.setup_anndata", lambda: SCANVI.setup_anndata(cells, "label", "Unknown"))
    SCVI.setup_anndata(cells, batch_key="batch")
    first = partial(SCVI, cells, **tutorial.MODEL)
    start = _train(watch, "scVI before scANVI", first, tutorial.EPOCHS["scvi"])
    fresh = partial(SCANVI.from_scvi_model, start, "Unknown", "label")
    model = _train(watch, "scANVI", fresh, tutorial.EPOCHS["scanvi"], n_samples_per_label=100)
    _save_and_load(watch, inputs, "SimCLR", model)
    for name in ("get_latent_representation", "predict"):
        watch(f"SimCLR.{name}", getattr(model, name))

    def labelled(epochs: int) -> np.ndarray:
        query = partial(SCANVI.load_query_data, new.copy(), model)
        return _trained(query, epochs, **tutorial.SURGERY).predict()

    epochs = tutorial.EPOCHS["scanvi_query"]
    watch.training("SimCLR.annotate", labelled, epochs, _TIMED_EPOCHS[watch.size])


def velovi(watch: Stopwatch, inputs: Inputs) -> None:
    """veloVI gets the moments that cellweave's model gets."""
    from scvi.external import VELOVI

    adata = inputs.read("layers")
    _scvelo_moments(adata[:300])  # compiles, untimed
    watch("VELOVI.preprocess", partial(_scvelo_moments, adata))
    watch("scVelo on new cells", partial(_scvelo_moments, inputs.read("layers", new=True)))
    cells = cellweave.VELOVI.preprocess(adata)
    cells.obs["label"] = cells.obs["label"].astype("category")
    watch("VELOVI.setup_anndata", lambda: VELOVI.setup_anndata(cells, "Ms", "Mu"))
    # It stops early, so this is the shortest of its complete runs.
    epochs = int(min(run["epochs"] for run in stored("velovi.json").values()))
    model = _train(watch, "VELOVI.train", partial(VELOVI, cells), epochs)
    folder = _save_and_load(watch, inputs, "VELOVI", model)
    # A model of its own, since the uncertainty is drawn for a model's cells whatever it is given.
    part = VELOVI.load(folder, cells[: SIZES["small"]].copy(), accelerator="cpu")
    for name, options in VELOVI_QUERIES.items():
        query = partial(getattr(part, name), **options)
        watch(f"VELOVI.{name}", query, cells.n_obs / part.adata.n_obs)
    watch("VELOVI.get_permutation_scores", lambda: model.get_permutation_scores("label"))
    watch("VELOVI.get_rates", model.get_rates)


def _scvelo_moments(adata: AnnData) -> AnnData:
    import scanpy as sc
    import scvelo as scv

    adata = adata.copy()
    adata.layers = {name: adata.layers[name].astype(np.float32) for name in adata.layers}
    adata.X = adata.layers["spliced"].copy()
    scv.pp.filter_and_normalize(adata, min_shared_counts=20)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    sc.pp.pca(adata, 30)
    sc.pp.neighbors(adata, 30, transformer="sklearn")
    scv.pp.moments(adata, None, n_pcs=None)
    for name in ("Ms", "Mu"):
        values = adata.layers[name]
        adata.layers[name] = (values - values.min(0)) / np.ptp(values, axis=0)
    scv.tl.velocity(adata, mode="deterministic")
    return adata[:, adata.var["velocity_genes"]].copy()


def _trained(fresh: Callable[[], Any], epochs: int, **options: Any) -> Any:
    model = fresh()
    model.train(epochs, **_QUIET, **options)
    return model


def _train(
    watch: Stopwatch, row: str, fresh: Callable[[], Any], epochs: int, **options: Any
) -> Any:
    fit = partial(_trained, fresh, **options)
    return watch.training(row, fit, epochs, _TIMED_EPOCHS[watch.size])


def _save_and_load(watch: Stopwatch, inputs: Inputs, name: str, model: Any) -> str:
    folder = str(inputs.folder / f"peer of {name}")
    watch(f"{name}.save", lambda: model.save(folder, overwrite=True))
    watch(f"{name}.load", lambda: type(model).load(folder, model.adata, accelerator="cpu"))
    return folder


GROUPS: dict[str, Callable[[Stopwatch, Inputs], None]] = {
    "steps": steps,
    "HVAE": scvi,
    "SimCLR": scanvi,
    "VELOVI": velovi,
}
