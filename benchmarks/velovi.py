"""scvi-tools' veloVI with its defaults, on the genes that its own recipe keeps."""

import time
import warnings
from typing import Any

import anndata as ad
import numpy as np

import cellweave


def prepared(adata: ad.AnnData) -> ad.AnnData:
    """The tests hold this to scVelo's preprocessing."""
    return cellweave.VELOVI.preprocess(adata, preset="published", seed=0)


def trained(cells: ad.AnnData, seed: int, epochs: int = 500, **options: Any) -> tuple[Any, float]:
    import scvi
    from scvi.external import VELOVI

    scvi.settings.seed = seed
    cells = cells.copy()
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        VELOVI.setup_anndata(cells, "Ms", "Mu")
        model = VELOVI(cells)
        model.train(epochs, accelerator="cpu", enable_progress_bar=False, **options)
    return model, time.perf_counter() - start


def velocity(cells: ad.AnnData, seed: int) -> tuple[np.ndarray, dict[str, float]]:
    model, seconds = trained(cells, seed)
    cost = {"seconds": seconds, "epochs": len(model.history["elbo_train"])}
    return model.get_velocity(n_samples=25, return_numpy=True), cost
