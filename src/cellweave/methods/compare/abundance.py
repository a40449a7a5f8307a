"""Groups that grow or shrink. Shares sum to one, so each is set against those that hold steady."""

import numpy as np
import pandas as pd
from scipy import stats

from cellweave.data.linear import false_discovery_rates, weighted_fit
from cellweave.methods.compare.design import Design

_LEAST_CELLS = 10
# A group leaves the steady ones at this p-value, times their number.
_UNSTEADY = 0.2
_LEAST_VARIANCE = 0.01


def compare_abundance(cells: pd.DataFrame, design: Design) -> pd.DataFrame:
    """``cells`` counts them, groups by samples."""
    is_common = (cells.sum(axis=1) >= _LEAST_CELLS).to_numpy()
    is_tested = is_common & (is_common.sum() > 1)
    shares = (cells / cells.sum()).T.groupby(design.conditions).mean()
    tables = []
    for column, condition in enumerate(design.treated):
        table = pd.DataFrame({"group": cells.index, "condition": condition})
        table[figures := ["log2_fold_change", "standard_error", "p_value"]] = np.nan
        table["steady"] = False
        if is_tested.any():
            found = _against_steady(cells[is_tested].to_numpy(), design.matrix, column)
            table.loc[is_tested, figures], table.loc[is_tested, "steady"] = found
        table["share"], table["share_control"] = shares.loc[[condition, design.control]].to_numpy()
        failures = [~is_common, ~is_tested, table["p_value"].isna()]
        why = ["too few cells", "there is no other group", "too few samples have cells"]
        tables.append(table.assign(untested=np.select(failures, why, "")))
    table = pd.concat(tables, ignore_index=True)
    table.insert(5, "fdr", false_discovery_rates(table["p_value"].to_numpy()))
    return table


def _against_steady(
    cells: np.ndarray, matrix: np.ndarray, column: int
) -> tuple[np.ndarray, np.ndarray]:
    """The clearest change leaves the steady groups, again and again, while most of them remain."""
    totals = cells.sum(0)
    cells, matrix, totals = cells[:, totals > 0], matrix[totals > 0], totals[totals > 0]
    # In proportion to the sample, or a rare group would seem commoner in the smaller ones.
    logs = np.log(cells + 0.5 * totals / totals.mean())
    sampling = 1 / (np.outer(cells.sum(1) / cells.sum(), totals) + 0.5)
    centred = weighted_fit(matrix, logs - np.median(logs, 0), np.ones_like(logs))
    spreads = np.maximum(centred.squares / centred.freedom.clip(1), sampling.mean(1))
    precisions = 1 / (spreads + np.median(spreads))
    is_steady = np.ones(len(cells), bool)
    while True:
        others = is_steady * precisions * (1 - np.eye(len(cells)))
        others /= others.sum(1, keepdims=True)
        figures = _tested(logs - others @ logs, sampling + others**2 @ sampling, matrix, column)
        p_values = np.where(is_steady, figures[:, 2], 1)
        if (
            is_steady.sum() - 1 <= len(cells) / 2
            or not p_values.min() * is_steady.sum() < _UNSTEADY
        ):
            return figures, is_steady
        is_steady[p_values.argmin()] = False


def _tested(
    ratios: np.ndarray, sampling: np.ndarray, matrix: np.ndarray, column: int
) -> np.ndarray:
    """A sample's weight allows for its number of cells, and for what samples differ by anyway."""
    plain = weighted_fit(matrix, ratios, np.ones_like(ratios))
    between = np.maximum(plain.squares / plain.freedom.clip(1) - sampling.mean(1), _LEAST_VARIANCE)
    fit = weighted_fit(matrix, ratios, 1 / (sampling + between[:, None]))
    errors = np.sqrt(fit.variances[:, column] * np.maximum(fit.squares / fit.freedom.clip(1), 1))
    changes = fit.coefficients[:, column]
    p_values = 2 * stats.t.sf(abs(changes) / errors, fit.freedom)
    return np.column_stack([changes / np.log(2), errors / np.log(2), p_values])
