"""The peers' embeddings, made as their own documentation describes."""

import time
import warnings

import anndata as ad
import numpy as np
import scanpy as sc
from sklearn.manifold import TSNE
from sklearn.neighbors import RadiusNeighborsClassifier

GENES = 2000
COMPONENTS = 30


def select_genes(adata: ad.AnnData) -> ad.AnnData:
    """Log-normalised variable genes in X, and their counts in a layer."""
    adata = adata.copy()
    adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    if adata.n_vars > GENES:
        with warnings.catch_warnings(action="ignore"):
            sc.pp.highly_variable_genes(
                adata, n_top_genes=GENES, flavor="cell_ranger", batch_key="batch", subset=True
            )
    return adata


def variable_genes(adata: ad.AnnData) -> ad.AnnData:
    """The same, with 30 PCs."""
    adata = select_genes(adata)
    sc.pp.pca(adata, n_comps=COMPONENTS, mask=None)
    return adata


def pca(adata: ad.AnnData, seed: int) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    embedding = sc.pp.pca(adata.X, n_comps=COMPONENTS, random_state=seed)
    return embedding, time.perf_counter() - start


def harmony(adata: ad.AnnData, seed: int) -> tuple[np.ndarray, float]:
    import harmonypy

    start = time.perf_counter()
    components = adata.obsm["X_pca"].astype(np.float64)
    result = harmonypy.run_harmony(components, adata.obs, "batch", random_state=seed, verbose=False)
    embedding = np.asarray(result.Z_corr)
    if embedding.shape != components.shape:
        raise ValueError(f"Harmony returned shape {embedding.shape}, not {components.shape}")
    return embedding, time.perf_counter() - start


def scvi(adata: ad.AnnData, seed: int, epochs: int | None = None) -> tuple[np.ndarray, float]:
    """scVI as its integration tutorial sets it up, trained with its defaults."""
    import scvi as scvi_tools

    scvi_tools.settings.seed = seed
    adata = adata.copy()
    start = time.perf_counter()
    scvi_tools.model.SCVI.setup_anndata(adata, layer="counts", batch_key="batch")
    model = scvi_tools.model.SCVI(adata, n_layers=2, n_latent=COMPONENTS, gene_likelihood="nb")
    model.train(epochs, accelerator="cpu", enable_progress_bar=False)
    embedding = model.get_latent_representation()
    return embedding, time.perf_counter() - start


def usual_clusters(embedding: np.ndarray) -> np.ndarray:
    """scanpy's neighbours and Leiden, at their defaults."""
    adata = ad.AnnData(embedding)
    sc.pp.neighbors(adata, use_rep="X", transformer="sklearn")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    return adata.obs["leiden"].to_numpy(str)


def published_cleanup(embedding: np.ndarray) -> np.ndarray:
    """scanpy's graph and leidenalg, scikit-learn's t-SNE and its radius vote. Returns the map."""
    adata = ad.AnnData(embedding)
    with warnings.catch_warnings(action="ignore"):
        # The exact search is quicker here than the approximate one, which has to compile.
        sc.pp.neighbors(adata, 50, use_rep="X", transformer="sklearn")
        sc.tl.leiden(adata, 0.5, flavor="leidenalg")
    points = TSNE(random_state=0).fit_transform(embedding)
    points = (points - points.mean(0)) / points.std(0)
    RadiusNeighborsClassifier(0.1).fit(points, adata.obs["leiden"]).predict_proba(points)
    return points


PEERS = {"PCA": pca, "Harmony": harmony, "scVI": scvi}
