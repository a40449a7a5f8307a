"""The study's samples, conditions and covariates; and why a design cannot answer."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import find_column, in_natural_order, read_batches, require_column
from cellweave.methods.compare.params import CompareParams

_CONTROLS = r"(?i)control|ctrl|untreated|unstim(ulated)?|vehicle|dmso|mock|sham|healthy|wt"
# Whole numbers are taken for names if this share of the samples repeat another's.
_REPEATING = 0.8


@dataclass(frozen=True)
class Design:
    """The tables have a row for each sample."""

    of_cells: np.ndarray
    conditions: pd.Series
    control: str
    covariates: pd.DataFrame

    @property
    def treated(self) -> list[str]:
        return [name for name in in_natural_order(self.conditions) if name != self.control]

    @property
    def matrix(self) -> np.ndarray:
        """A column for each ``treated`` condition, and then the intercept and covariates."""
        columns = [
            self.conditions.to_numpy()[:, None] == self.treated,
            np.ones((len(self.conditions), 1)),
        ]
        for _, values in self.covariates.items():
            if values.dtype.kind == "f":
                columns.append(((values - values.mean()) / (values.std() or 1)).to_numpy()[:, None])
            else:
                columns.append(pd.get_dummies(values, drop_first=True).to_numpy())
        return np.hstack(columns).astype(float)

    @property
    def pairs(self) -> pd.Series | None:
        """The first covariate that has at most one sample of each condition in a category."""
        for _, values in self.covariates.select_dtypes(exclude="number").items():
            if pd.crosstab(values, self.conditions).max(axis=None) == 1:
                return values
        return None

    def describe(self) -> str:
        sizes = self.conditions.value_counts()[[self.control, *self.treated]]
        text = f"Samples: {', '.join(f'{n} {name}' for name, n in sizes.items())}."
        kinds = (
            f"{name} as {'a number' if values.dtype.kind == 'f' else 'categories'}"
            for name, values in self.covariates.items()
        )
        return text + f" Adjusted for {', '.join(kinds)}." * bool(self.covariates.shape[1])


def read_design(
    obs: pd.DataFrame, sample_key: str, condition_key: str | None, params: CompareParams
) -> Design:
    parts = [sample_key] if find_column(obs, sample_key) else sample_key.split("+")
    first, *others = (pd.Series(read_batches(obs, part, "sample_key")) for part in parts)
    samples = first.str.cat(others, sep=" ") if others else first
    if condition_key is None:
        spread = obs.reset_index(drop=True).select_dtypes(exclude="floating").astype(str)
        is_usable = (spread.groupby(samples).nunique().max() == 1) & (spread.nunique() > 1)
        raise InputError(
            "Set condition_key to the column of conditions. These are constant within each "
            f"sample: {listing(spread.columns[is_usable].difference(parts), 20)}."
        )
    conditions = pd.Series(read_batches(obs, condition_key, "condition_key")).groupby(samples)
    if len(torn := conditions.nunique().loc[lambda n: n > 1]):
        raise InputError(
            f"Sample {listing(torn.index, 3)} is in more than one {condition_key}. If each "
            f"{sample_key} gave a sample to each, set sample_key={sample_key}+{condition_key} and "
            f"compare.covariates={sample_key}. Otherwise set sample_key to the replicates."
        )
    names = pd.Index(in_natural_order(samples.unique()))
    by_sample = conditions.first()[names]
    covariates = {
        key: _covariate(obs, key, samples, is_numeric=key in (params.numeric or []))[names]
        for key in [*(params.covariates or []), *(params.numeric or [])]
    }
    control = _control(by_sample, condition_key, params.control)
    design = Design(names.get_indexer(samples), by_sample, control, pd.DataFrame(covariates, names))
    _require_an_answer(design, sample_key, condition_key)
    return design


def _covariate(obs: pd.DataFrame, key: str, samples: pd.Series, *, is_numeric: bool) -> pd.Series:
    column = require_column(obs, key, "compare.covariates").reset_index(drop=True)
    if is_numeric or column.dtype.kind in "fiu":
        numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        # Single precision drops the rounding noise of the sums.
        means = numbers.groupby(samples).mean().astype(np.float32).astype(float)
        if len(lacking := means.index[~np.isfinite(means)]):
            raise InputError(f"Column {key!r} has no number for sample {listing(lacking)}.")
        is_names = (means % 1 == 0).all() and means.duplicated(keep=False).mean() >= _REPEATING
        return means.map("{:.0f}".format) if is_names and not is_numeric else means
    values = pd.Series(read_batches(obs, key, "compare.covariates")).groupby(samples)
    if len(torn := values.nunique().loc[lambda n: n > 1]):
        raise InputError(
            f"Sample {listing(torn.index, 3)} has more than one {key}, so that cannot be a "
            "covariate. Leave it out."
        )
    return values.first()


def _control(conditions: pd.Series, key: str, given: str | None) -> str:
    names = in_natural_order(conditions)
    if len(names) < 2:
        raise InputError(f"Every cell has the {key} {names[0]!r}, so there is nothing to compare.")
    pattern = _CONTROLS if given is None else f"(?i){re.escape(given)}"
    found = [given] if given in names else [name for name in names if re.fullmatch(pattern, name)]
    if len(found) != 1:
        raise InputError(f"Set compare.control to one {key} of {listing(names, 20)}.")
    return str(found[0])


def _require_an_answer(design: Design, sample_key: str, condition_key: str) -> None:
    if len(lone := design.conditions.value_counts().loc[lambda n: n < 2]):
        raise InputError(
            f"The {condition_key} {listing(lone.index)} has one {sample_key} only, so its effect "
            "cannot be told from that sample's own. Cells are not replicates: each condition needs "
            "two samples or more. If the cells come from several, set sample_key to that column."
        )
    names = design.covariates.columns.tolist()
    for chosen in [*([name] for name in names), names]:
        part = Design(design.of_cells, design.conditions, design.control, design.covariates[chosen])
        if not all(estimable(part.matrix, n) for n in range(len(design.treated))):
            raise InputError(
                f"The {condition_key} goes wholly with {' and '.join(chosen)}, so their effects "
                "cannot be told apart. Leave that out of compare.covariates only if you know that "
                "it has no effect, or if it just names the samples."
            )
    if np.linalg.matrix_rank(design.matrix) >= len(design.conditions):
        raise InputError(
            f"{len(design.conditions)} samples are too few to adjust for {listing(names)}: none is "
            "left to measure the noise. Use fewer covariates."
        )


def estimable(matrix: np.ndarray, column: int) -> bool:
    """Whether the other columns cannot stand in for this one."""
    return np.linalg.matrix_rank(matrix) > np.linalg.matrix_rank(np.delete(matrix, column, 1))
