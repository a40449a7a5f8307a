"""Fits the weights of the clues to a new type: python -m benchmarks.novelty"""

from collections.abc import Iterable, Iterator
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.label_tasks import SPLITS, Task, trained, unlabelled
from cellweave import SimCLR
from cellweave.methods.supervised.ensemble import Combined, combine
from cellweave.methods.supervised.novelty import WEIGHTS

# A known cell called unknown costs this many times a missed one, as shares of their kinds.
FALSE_ALARM_COST = 4
# Of a query that holds the withheld type alone, which is rare and often cannot be told.
ALONE_WEIGHT = 0.15


def clusters_of(model: SimCLR, query: ad.AnnData, withheld: str | None) -> pd.DataFrame:
    """Each cluster's clues, and its share of the new and of the known cells."""
    seen: list[Combined] = []

    def watched(*arguments: object) -> Combined:
        seen.append(combine(*arguments))
        return seen[-1]

    with patch("cellweave.methods.supervised.ensemble.combine", watched):
        model.predict(unlabelled(query))
    clusters, is_new = seen[0].clusters, (query.obs["label"] == withheld).to_numpy()
    kinds = {"new": is_new, "known": ~is_new}
    return seen[0].clues.assign(
        **{k: np.bincount(clusters, v) / max(v.sum(), 1) for k, v in kinds.items()}
    )


def odd_but_sound(task: Task) -> Iterator[tuple[str, ad.AnnData]]:
    rng, query = np.random.default_rng(0), task.query
    for size in (15, 40, 120):
        yield f"{size} cells", query[rng.permutation(query.n_obs)[:size]].copy()
    yield "missing genes", query[:, rng.random(query.n_vars) < 0.6].copy()
    both = ad.concat([task.reference, query], index_unique="-")
    yield "one type in all batches", both[both.obs["label"] == query.obs["label"].mode()[0]].copy()


def examples(pairs: Iterable[tuple[Task, SimCLR]]) -> pd.DataFrame:
    tables = []
    for task, model in pairs:
        name = {"split": task.split, "task": f"{task.split}: {task.withheld or task.kind}"}
        tables.append(clusters_of(model, task.query, task.withheld).assign(**name, alone=False))
        if task.kind == "whole":
            for kind, cells in odd_but_sound(task):
                named = name | {"task": f"{task.split}: {kind}"}
                tables.append(clusters_of(model, cells, None).assign(**named, alone=False))
        if task.withheld:
            only = clusters_of(
                model, task.query[task.query.obs["label"] == task.withheld].copy(), task.withheld
            )
            tables.append(only.assign(**name, alone=True, new=ALONE_WEIGHT * only["new"]))
    return pd.concat(tables, ignore_index=True)


def fitted(table: pd.DataFrame) -> pd.Series:
    clues = table[list(WEIGHTS)].drop(columns="constant")
    standard = ((clues - clues.mean()) / clues.std()).to_numpy()
    weights = np.concatenate([table["new"], FALSE_ALARM_COST * table["known"]])
    is_new = np.arange(len(weights)) < len(table)
    fit = LogisticRegression(alpha=1).fit(np.vstack([standard, standard]), is_new, weights)
    slopes = fit.coef_[0] / clues.std()
    return pd.concat([slopes, pd.Series({"constant": fit.intercept_[0] - slopes @ clues.mean()})])


def report(table: pd.DataFrame) -> None:
    print(fitted(table).round(2).to_dict())
    is_unknown = pd.Series(data=False, index=table.index)
    for split, own in table.groupby("split"):
        weights = fitted(table[table["split"] != split])
        is_unknown[own.index] = own[weights.index] @ weights > 0
    whole = table[~table["alone"]]
    shares = whole[["new", "known"]].mul(is_unknown, axis=0).groupby(whole["task"]).sum()
    caught, false = shares["new"][whole.groupby("task")["new"].sum() > 0], shares["known"]
    print(f"With each split left out of the fit: {caught.mean():.2f} caught; false unknown is")
    print(
        f"over 8% in {(false > 0.08).sum()} of {len(false)} tasks, and at worst {false.max():.2f}."
    )


if __name__ == "__main__":
    report(examples(pair for split in SPLITS for pair in trained(split)))
