"""Label transfer to held-out batches, beside logistic regression and scANVI.

python -m benchmarks.labels
"""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV

from benchmarks import cases, measure, scarches
from cellweave import SimCLR
from cellweave.data.columns import UNKNOWN
from cellweave.data.count_checks import cell_totals
from cellweave.data.genes import log_normalised
from cellweave.data.record import selected_genes
from cellweave.methods.supervised.evaluation import scores


def predictions(reference: ad.AnnData, query: ad.AnnData, seed: int) -> pd.DataFrame:
    SimCLR.setup_anndata(reference)
    model = SimCLR(reference, seed=seed)
    model.train(device="cpu")
    return model.predict(ad.AnnData(query.X, query.obs[["batch"]], query.var))


def logistic_regression(reference: ad.AnnData, query: ad.AnnData) -> np.ndarray:
    """Class-balanced, on log-normalised variable genes, with C from three-fold validation."""
    genes = reference.var_names.isin(selected_genes(measure.prepare(reference)))
    known, new = (
        log_normalised(a.X.astype(np.float32), cell_totals(a.X))[:, genes].toarray()
        for a in (reference, query)
    )
    regression = LogisticRegression(class_weight="balanced", max_iter=300)
    search = GridSearchCV(regression, {"alpha": [1, 10, 100, 1000]}, scoring="f1_macro", cv=3)
    with warnings.catch_warnings(action="ignore"):
        return search.fit(known, reference.obs["label"].to_numpy(str)).predict(new)


def transfer() -> None:
    rows = []
    for case in cases.HELD_OUT:
        reference, query = scarches.split(case)
        truth = query.obs["label"].to_numpy(dtype=str)
        peers = {
            "regression F1": logistic_regression(reference, query),
            "scANVI F1": np.mean([result["scANVI F1"] for result in scarches.results(case)]),
        }
        for seed in cases.SEEDS:
            table = predictions(reference, query, seed)
            ours = scores(truth, table["best_label"].to_numpy(str), table["confidence"].to_numpy())
            rows.append(
                {"data": case, **peers, **ours, "unknown": (table["label"] == UNKNOWN).mean()}
            )
    print(pd.DataFrame(rows).groupby("data").mean().round(3).to_string(), flush=True)


def withheld_types(case: str) -> None:
    reference, query = scarches.split(case)
    rows = []
    for name in reference.obs["label"].unique():
        is_new = (query.obs["label"] == name).to_numpy()
        for seed in cases.SEEDS:
            table = predictions(reference[reference.obs["label"] != name].copy(), query, seed)
            detection = {
                "AUROC of novelty": roc_auc_score(is_new, table["novelty"]),
                "AUROC of confidence": roc_auc_score(is_new, -table["confidence"]),
                "called unknown": (table["label"][is_new] == UNKNOWN).mean(),
            }
            rows.append({"withheld": name, **detection})
    means = pd.DataFrame(rows).groupby("withheld").mean()
    means.loc["mean"] = means.mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    transfer()
    withheld_types("kang_donors")
