"""References and queries that differ as other people's data does."""

from collections.abc import Iterator
from typing import NamedTuple

import anndata as ad
import numpy as np

from benchmarks import cases
from cellweave import SimCLR

_MOST_CELLS = 2000
_FEWEST_TRAINED, _FEWEST_WITHHELD = 5, 15
_INDROP = [f"indrop_human{n}" for n in range(1, 5)]
# The data, the reference's batches, and the query's; all others where there is None.
SPLITS: dict[str, tuple[str, list[str] | None, list[str] | None]] = {
    "inDrop to CEL-seq": ("pancreas_tech", _INDROP, ["celseq"]),
    "human to mouse": ("baron_species", ["human"], ["mouse"]),
    "control to interferon": ("kang_ifnb", ["CTRL"], ["STIM"]),
    "Kang donors": ("kang_donors", None, ["donor1256", "donor1488"]),
    "motor cortex plates": ("motor_cortex_genes", None, ["A01", "B08", "F08", "G08", "H12"]),
    "cortex to hippocampus, classes": ("zeisel_cortex", ["sscortex"], None),
    "OneK1K donors": ("onek1k_donors", None, []),
    "CEL-seq to inDrop": ("pancreas_tech", ["celseq"], _INDROP[:2]),
    "mouse to human": ("baron_species", ["mouse"], ["human"]),
    "interferon to control": ("kang_ifnb", ["STIM"], ["CTRL"]),
    "one Kang donor": ("kang_donors", ["donor1015"], ["donor101", "donor1016"]),
    "hippocampus to cortex, subtypes": ("zeisel_cortex", ["ca1hippocampus"], None),
}


class Task(NamedTuple):
    split: str
    kind: str
    reference: ad.AnnData
    query: ad.AnnData
    withheld: str | None = None


def tasks(split: str, seed: int = 0) -> Iterator[Task]:
    rng = np.random.default_rng(seed)
    reference, query = _halves(split, rng)
    known, asked = (cells.obs["label"].to_numpy(str) for cells in (reference, query))
    yield Task(split, "whole", reference, query)
    yield Task(split, "small reference", reference[_at_most(known, 12, rng)].copy(), query)
    types, sizes = np.unique(asked, return_counts=True)
    # The second largest type, so that the mix is not the reference's.
    is_main = asked == types[np.argsort(sizes)[-2]]
    few = _at_most(asked, max(3, is_main.sum() // (5 * len(types))), rng)
    yield Task(split, "skewed query", reference, query[is_main | few].copy())
    yield Task(split, "one type", reference, query[is_main].copy())
    for name in types[sizes >= _FEWEST_WITHHELD]:
        yield Task(split, "withheld", reference[known != name].copy(), query, str(name))


def trained(split: str) -> Iterator[tuple[Task, SimCLR]]:
    """Tasks with the same reference share a model."""
    models: dict[tuple[int, str | None], SimCLR] = {}
    for task in tasks(split):
        if (key := (task.reference.n_obs, task.withheld)) not in models:
            SimCLR.setup_anndata(task.reference)
            models[key] = SimCLR(task.reference, seed=0)
            models[key].train(device="cpu")
        yield task, models[key]


def unlabelled(query: ad.AnnData) -> ad.AnnData:
    return ad.AnnData(query.X, query.obs[["batch"]], query.var)


def _halves(split: str, rng: np.random.Generator) -> tuple[ad.AnnData, ad.AnnData]:
    name, trained, asked = SPLITS[split]
    adata = cases.load(name, 0)
    column = "label_coarse" if split.endswith("classes") else "label"
    adata.obs = adata.obs[["batch", column]].astype(str).set_axis(["batch", "label"], axis=1)
    batches = adata.obs["batch"]
    asked = sorted(set(batches))[::4] if asked == [] else asked
    is_trained = batches.isin(trained) if trained else ~batches.isin(asked)
    is_asked = batches.isin(asked) if asked else ~is_trained

    def some(mask: np.ndarray) -> ad.AnnData:
        return adata[np.sort(rng.permutation(np.flatnonzero(mask))[:_MOST_CELLS])]

    halves = some(is_trained), some(is_asked)
    sizes = halves[0].obs["label"].value_counts()
    types = sizes.index[sizes >= _FEWEST_TRAINED]
    reference, query = (half[half.obs["label"].isin(types)].copy() for half in halves)
    return reference, query


def _at_most(labels: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    chosen = [rng.permutation(np.flatnonzero(labels == name))[:n] for name in np.unique(labels)]
    return np.isin(np.arange(len(labels)), np.concatenate(chosen))
