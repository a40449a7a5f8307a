"""Batches that are cut finer by conditions and by other nuisances.

Each combination is a batch to the model. Only those of one condition are brought together.
"""

from typing import TypedDict

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError
from cellweave.data.columns import read_batches, require_column
from cellweave.methods.hvae.params import HVAEParams

_MOST_BANDS, _CELLS_PER_BAND = 4, 100
_MOST_BATCHES = 1000


class StudyDesign(TypedDict):
    condition_key: str | None
    categorical: list[str]
    # For each numeric column, the values at which its bands part.
    bands: dict[str, list[float]]


def design_of(
    obs: pd.DataFrame, batch_key: str | None, condition_key: str | None, params: HVAEParams
) -> StudyDesign | None:
    """None if the batches are all that there is."""
    categorical, numeric = params.categorical_covariate_keys, params.continuous_covariate_keys
    if not (condition_key or categorical or numeric):
        return None
    if condition_key and params.alignment == "assumed":
        raise InputError("alignment=assumed, as in the presets, would remove the conditions.")
    design = StudyDesign(condition_key=condition_key, categorical=categorical or [], bands={})
    for key in numeric or []:
        size = len(obs) / len(np.unique(cut_batches(obs, batch_key, design)))
        n_bands = int(np.clip(size // _CELLS_PER_BAND, 2, _MOST_BANDS))
        values = np.unique(numbers := _numbers(obs, key))
        if len(values) < 2:
            raise InputError(f"Column {key!r} is the same in every cell. Leave it out.")
        edges = np.quantile(numbers, np.arange(1, n_bands) / n_bands)
        # An edge at the greatest value would part nothing.
        design["bands"][key] = np.unique(edges.clip(max=values[-2])).tolist()
    if (n_batches := len(np.unique(cut_batches(obs, batch_key, design)))) > _MOST_BATCHES:
        raise InputError(
            f"The covariates cut the cells into {n_batches:,} batches, and the limit is "
            f"{_MOST_BATCHES:,}. Use fewer."
        )
    return design


def cut_batches(obs: pd.DataFrame, batch_key: str | None, design: StudyDesign | None) -> np.ndarray:
    """Each cell's batch for the model, such as "donor 1, v3, treated"."""
    batches = read_batches(obs, batch_key)
    if design is None:
        return batches
    parts = [read_batches(obs, key, "categorical_covariate_keys") for key in design["categorical"]]
    for key, edges in design["bands"].items():
        parts.append(f"{key} band " + (np.searchsorted(edges, _numbers(obs, key)) + 1).astype(str))
    if design["condition_key"] not in (None, batch_key):
        parts.append(conditions_of(obs, design))
    for part in parts:
        batches = batches + ", " + part
    return batches


def conditions_of(obs: pd.DataFrame, design: StudyDesign | None) -> np.ndarray:
    return read_batches(obs, design["condition_key"] if design else None, "condition_key")


def _numbers(obs: pd.DataFrame, key: str) -> np.ndarray:
    column = require_column(obs, key, "continuous_covariate_keys").astype(object)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if lacking := np.count_nonzero(~np.isfinite(numbers)):
        raise InputError(f"Column {key!r} has no number for {lacking:,} cells. Fill them in.")
    return numbers
