"""scVI, scANVI and scArches, set up as scvi-tools' reference-mapping tutorial does."""

import time
import warnings
from functools import partial

import anndata as ad
import numpy as np
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import cases, measure, peers
from benchmarks.kept import Result, kept
from benchmarks.scarches_settings import EPOCHS, MODEL, SURGERY
from cellweave.data.record import selected_genes

_SLOW_CASE_SEEDS = {"kang_donors": (0, 1)}


def split(case: str) -> tuple[ad.AnnData, ad.AnnData]:
    adata = cases.load(case, 0)
    held = adata.obs["batch"].isin(cases.HELD_OUT[case]).to_numpy()
    return adata[~held].copy(), adata[held].copy()


def score_mapping(case: str, reference: np.ndarray, query: np.ndarray) -> Result:
    """scIB on both sets together, and the macro F1 of a vote of 15 reference neighbours."""
    parts = split(case)
    known, truth = (part.obs["label"].to_numpy(dtype=str) for part in parts)
    voted = KNeighborsClassifier(15).fit(reference, known).predict(query)
    joint = peers.variable_genes(ad.concat(parts))
    scib = measure.score(case, joint, np.vstack([reference, query]))
    return scib | {"Neighbour F1": f1_score(truth, voted, average="macro")}


def run(case: str, seed: int, epochs: dict[str, int]) -> tuple[Result, np.ndarray, np.ndarray]:
    """Each stage's seconds and scANVI's macro F1, then scVI's reference and query embeddings."""
    import scvi
    from scvi.model import SCANVI, SCVI

    reference, query = split(case)
    genes = selected_genes(measure.prepare(reference))
    truth = query.obs["label"].to_numpy(dtype=str)
    reference, query = reference[:, genes].copy(), query[:, genes].copy()
    query.obs["label"] = "Unknown"
    quiet = {"accelerator": "cpu", "enable_progress_bar": False}
    surgery = quiet | SURGERY
    scvi.settings.seed = seed
    clock = [time.perf_counter()]

    with warnings.catch_warnings(action="ignore"):
        SCVI.setup_anndata(reference, batch_key="batch")
        model = SCVI(reference, **MODEL)
        model.train(epochs["scvi"], **quiet)
        embedding = model.get_latent_representation()
        clock.append(time.perf_counter())

        mapped = SCVI.load_query_data(query.copy(), model)
        mapped.train(epochs["scarches"], **surgery)
        query_embedding = mapped.get_latent_representation()
        clock.append(time.perf_counter())

        classifier = SCANVI.from_scvi_model(model, "Unknown", "label")
        classifier.train(epochs["scanvi"], n_samples_per_label=100, **quiet)
        clock.append(time.perf_counter())

        labeller = SCANVI.load_query_data(query.copy(), classifier)
        labeller.train(epochs["scanvi_query"], check_val_every_n_epoch=10, **surgery)
        predicted = labeller.predict()
        clock.append(time.perf_counter())

    result = {f"{stage} seconds": s for stage, s in zip(EPOCHS, np.diff(clock), strict=True)}
    result["scANVI F1"] = f1_score(truth, predicted, average="macro")
    return result, embedding, query_embedding


def _scored(case: str, seed: int) -> Result:
    result, reference, query = run(case, seed, EPOCHS)
    return result | score_mapping(case, reference, query)


def results(case: str) -> list[Result]:
    """The complete runs, which are kept in results/scarches.json."""
    return [
        kept("scarches.json", f"{case} {seed}", partial(_scored, case, seed))
        for seed in _SLOW_CASE_SEEDS.get(case, cases.SEEDS)
    ]
