"""Label transfer beside logistic regression, and finding withheld types.

python -m benchmarks.labels
"""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks import measure
from benchmarks.kept import kept
from benchmarks.label_tasks import SPLITS, Task, trained, unlabelled
from cellweave import SimCLR
from cellweave.data.columns import UNKNOWN
from cellweave.data.count_checks import cell_totals
from cellweave.data.genes import log_normalised
from cellweave.data.record import selected_genes
from cellweave.methods.supervised import prediction_report
from cellweave.methods.supervised.calibration import calibration_error
from cellweave.methods.supervised.evaluation import tuned_regression


def logistic_regression(reference: ad.AnnData, query: ad.AnnData) -> np.ndarray:
    """On log-normalised variable genes."""
    genes = reference.var_names.isin(selected_genes(measure.prepare(reference)))
    known, new = (
        log_normalised(a.X.astype(np.float32), cell_totals(a.X))[:, genes].toarray()
        for a in (reference, query)
    )
    return tuned_regression(known, reference.obs["label"].to_numpy(str), 0).predict(new)


def macro_f1(truth: np.ndarray, found: np.ndarray) -> float:
    """Over the types that the query holds."""
    return f1_score(truth, found, labels=np.unique(truth), average="macro")


def scored(task: Task, model: SimCLR) -> dict[str, Any]:
    truth, cells = task.query.obs["label"].to_numpy(str), unlabelled(task.query)
    prediction = model.annotate(cells)
    best, confidence = (prediction.table[name].to_numpy() for name in ("best_label", "confidence"))
    is_unknown, is_new = (prediction.table["label"] == UNKNOWN).to_numpy(), truth == task.withheld
    summary = prediction_report.summarise(cells, prediction, model.classes.tolist())
    row = {
        "split": task.split,
        "task": task.withheld or task.kind,
        "false unknown": is_unknown[~is_new].mean(),
        "good": prediction_report.judge(summary).grade == "good",
    }
    if task.withheld:
        return row | {"caught": is_unknown[is_new].mean()}
    peer = kept(
        "regression.json",
        f"{task.split}: {task.kind}",
        lambda: {"F1": macro_f1(truth, logistic_regression(task.reference, task.query))},
    )
    return row | {
        "F1": macro_f1(truth, best),
        "regression F1": peer["F1"],
        "calibration error": calibration_error(confidence, best == truth),
    }


def summary_of(table: pd.DataFrame) -> pd.Series:
    sound, withheld = table[table["caught"].isna()], table.dropna(subset="caught")
    gain, missed = sound["F1"] - sound["regression F1"], withheld[withheld["caught"] < 0.5]
    return pd.Series(
        {
            "tasks": len(sound),
            "mean gain": gain.mean(),
            "worst gain": gain.min(),
            "losses over 0.005": (gain < -0.005).sum(),
            "errors against regression's": (1 - sound["F1"]).sum()
            / (1 - sound["regression F1"]).sum(),
            "withheld types": len(withheld),
            "caught": withheld["caught"].mean(),
            "worst false unknown": table["false unknown"].max(),
            "tasks over 8% false unknown": (table["false unknown"] > 0.08).sum(),
            "sound and good": sound["good"].mean(),
            "missed and good": missed["good"].mean(),
            "median calibration error": sound["calibration error"].median(),
            "calibration errors over 0.05": (sound["calibration error"] > 0.05).sum(),
        }
    )


def report(table: pd.DataFrame) -> None:
    print(table.round(3).to_string())
    print(summary_of(table).round(3))


if __name__ == "__main__":
    report(pd.DataFrame([scored(*pair) for split in SPLITS for pair in trained(split)]))
