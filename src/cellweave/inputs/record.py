"""Preprocessed cells: counts in X, and in ``uns`` a record of where things are."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.inputs.columns import read_batches, read_labels

RECORD = "cellweave"


def assemble(
    counts: sparse.csr_matrix,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    obsm: dict[str, Any],
    record: dict[str, Any],
) -> AnnData:
    """A new AnnData that shares ``counts``, so that a node neither copies nor changes its input."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        return AnnData(counts, obs.copy(), var.copy(), uns={RECORD: record}, obsm=obsm)


def batches_of(cells: AnnData) -> np.ndarray:
    return read_batches(cells.obs, cells.uns[RECORD].get("batch_key"))


def labels_of(cells: AnnData) -> np.ndarray:
    return read_labels(cells.obs, cells.uns[RECORD].get("label_key"))


def notes_of(cells: AnnData) -> list[str]:
    """What preprocessing found and decided, as sentences."""
    return list(cells.uns[RECORD]["notes"])


def selected_genes(cells: AnnData, flag: str = "highly_variable") -> list[str]:
    return cells.var_names[cells.var[flag]].unique().tolist()
