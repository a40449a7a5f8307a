"""Batches and other covariates, as the numbers that the module takes."""

from typing import Any

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import find_column, read_batches, require_column


def describe_covariates(
    obs: pd.DataFrame, categorical: list[str], continuous: list[str]
) -> dict[str, Any]:
    """Each column's categories, or its mean and standard deviation."""
    numbers = {key: _numbers(obs, key) for key in continuous}
    return {
        "categories": {key: np.unique(_categories(obs, key)).tolist() for key in categorical},
        "numbers": {key: [v.mean().item(), v.std().item() or 1.0] for key, v in numbers.items()},
    }


def encode_covariates(
    obs: pd.DataFrame, described: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """An unseen category, or a column of them that the cells lack, has the code 0."""
    categories, first = np.zeros((len(obs), len(described["categories"])), np.int64), 1
    for column, (key, names) in enumerate(described["categories"].items()):
        if find_column(obs, key):
            codes = pd.Index(names).get_indexer(_categories(obs, key))
            categories[:, column] = np.where(codes < 0, 0, first + codes)
        first += len(names)
    numbers = np.zeros((len(obs), len(described["numbers"])), np.float32)
    for column, (key, (mean, spread)) in enumerate(described["numbers"].items()):
        numbers[:, column] = (_numbers(obs, key) - mean) / spread
    return categories, numbers


def _categories(obs: pd.DataFrame, key: str) -> np.ndarray:
    return read_batches(obs, key, "categorical_covariate_keys")


def _numbers(obs: pd.DataFrame, key: str) -> np.ndarray:
    if not find_column(obs, key):
        raise InputError(f"The cells have no covariate {key!r}, only {listing(obs.columns, 40)}.")
    column = require_column(obs, key, "continuous_covariate_keys")
    values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
    if len(flawed := obs.index[~np.isfinite(values)]):
        raise InputError(
            f"The covariate {key!r} is not a number in the cells {listing(flawed, 3)}."
        )
    return values
