"""Preprocessed cells: counts in X, and in ``uns`` a record of where things are."""

import warnings
from collections.abc import Container, Iterable
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.data.columns import ColumnKeys, read_batches, read_labels
from cellweave.data.storable import storable_arrays, storable_table

RECORD = "cellweave"
_INPUT = "input_"
# The contents of an npz file.
Arrays = dict[str, np.ndarray]


class CellRecord(ColumnKeys, total=False):
    """``uns["cellweave"]``: where things are, and what reading and preprocessing decided."""

    notes: list[str]
    sample_key: str
    condition_key: str
    # Whether there is a column of batches, or the user said that there is none.
    batches_known: bool
    # Where the input had its gene counts, and if they were streamed, the cells' rows there.
    counts_slot: str
    input_rows: np.ndarray
    # Velocity: the entry of obsm that gave the neighbours, and the share of unspliced counts.
    embedding: str
    unspliced_share: float


def record_of(cells: AnnData) -> CellRecord:
    return cells.uns.get(RECORD, {})


def assemble(
    counts: sparse.csr_matrix | None,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    obsm: dict[str, Any],
    record: CellRecord,
) -> AnnData:
    """A new AnnData that shares ``counts``, so that a node neither copies nor changes its input."""
    obs, var = storable_table(obs), storable_table(var)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        obsm = storable_arrays(obsm, obs.index)
        return AnnData(counts, obs, var, uns={RECORD: record}, obsm=obsm)


def subset(cells: AnnData, keep: np.ndarray) -> AnnData:
    if keep.all():
        return cells
    obsm = {name: values[keep] for name, values in cells.obsm.items()}
    return assemble(cells.X[keep], cells.obs[keep], cells.var, obsm, record_of(cells))


def with_results(
    cells: AnnData, obs: dict[str, np.ndarray], obsm: dict[str, np.ndarray]
) -> AnnData:
    """``cells`` with results added. What the user had under one of their names gains ``input_``."""
    columns, slots = free_names(obs, cells.obs), free_names(obsm, cells.obsm)
    record = record_of(cells).copy()
    for key in ("batch_key", "label_key", "sample_key", "condition_key"):
        if key in record:
            record[key] = columns.get(record[key], record[key])
    added = {name: pd.Categorical(v) if v.dtype.kind == "U" else v for name, v in obs.items()}
    kept = {slots.get(name, name): values for name, values in cells.obsm.items()}
    table = cells.obs.rename(columns=columns).assign(**added)
    return assemble(cells.X, table, cells.var, kept | obsm, record)


def free_names(names: Iterable[str], taken: Container[str]) -> dict[str, str]:
    """For each of ``names`` that is ``taken``, one that is not."""
    return {
        name: next(new for n in count(1) if (new := _INPUT * n + name) not in taken)
        for name in names
        if name in taken
    }


def recorded_column(cells: AnnData, parameter: str, key: str) -> str:
    """``key``, or the name that its column took when one of our results needed the same."""
    recorded = record_of(cells).get(parameter)
    return recorded if recorded == f"{_INPUT}{key}" else key


def embedding_arrays(cells: AnnData, embedding: np.ndarray) -> dict[str, np.ndarray]:
    """The contents of ``embedding.npz``."""
    key = record_of(cells).get("condition_key")
    return ({} if key is None else {"conditions": read_batches(cells.obs, key)}) | {
        "embedding": embedding,
        "batches": batches_of(cells),
        "labels": labels_of(cells),
        "obs_names": cells.obs_names.to_numpy(dtype=str),
    }


def batches_of(cells: AnnData) -> np.ndarray:
    return read_batches(cells.obs, record_of(cells).get("batch_key"))


def labels_of(cells: AnnData) -> np.ndarray:
    return read_labels(cells.obs, record_of(cells).get("label_key"))


def notes_of(cells: AnnData) -> list[str]:
    """What preprocessing found and decided, as sentences."""
    return list(record_of(cells).get("notes", []))


def selected_genes(cells: AnnData, flag: str = "highly_variable") -> list[str]:
    return cells.var_names[cells.var[flag]].unique().tolist()
