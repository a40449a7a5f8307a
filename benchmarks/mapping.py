"""Held-out batches mapped on a reference, beside scVI with scArches: python -m benchmarks.mapping

The peer's results are kept in results/scarches.json. Delete that file to run it again.
"""

import time

import anndata as ad
import numpy as np
import pandas as pd

from benchmarks import cases, measure, scarches
from benchmarks.kept import Result
from cellweave import HVAE
from cellweave.methods.hvae.params import HVAEParams
from cellweave.pipelines.hvae.nodes import embed_cells, train_model


def run(case: str, seed: int) -> tuple[Result, np.ndarray, np.ndarray]:
    """Each stage's seconds, then the reference's and the query's embeddings."""
    reference, query = scarches.split(case)
    cells = measure.prepare(reference)
    query = ad.AnnData(query.X, query.obs[["batch"]], query.var)
    start = time.perf_counter()
    checkpoint, _ = train_model(cells, HVAEParams(), seed, "cpu")
    embedding = embed_cells(cells, checkpoint, "cpu")[0]["embedding"]
    trained = time.perf_counter()
    model = HVAE.from_checkpoint(checkpoint, device="cpu")
    mapped = model.map_query(query, reference_embedding=embedding, seed=seed)
    seconds = {"reference": trained - start, "mapping": time.perf_counter() - trained}
    return seconds, embedding, mapped.embedding


def main() -> None:
    rows = []
    for case in cases.HELD_OUT:
        rows += [{"data": case, "method": "scArches", **r} for r in scarches.results(case)]
        for seed in cases.SEEDS:
            scores = scarches.score_mapping(case, *run(case, seed)[1:])
            print(case, seed, f"{scores['Total']:.3f} {scores['Neighbour F1']:.3f}", flush=True)
            rows.append({"data": case, "method": "cellweave", **scores})
    columns = ["Total", "Bio conservation", "Batch correction", "Neighbour F1"]
    print(pd.DataFrame(rows).groupby(["data", "method"])[columns].mean().round(3).to_string())


if __name__ == "__main__":
    main()
