"""Genes that change, by PyDESeq2 on each group's sums."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from scipy import stats

from cellweave.data.linear import false_discovery_rates
from cellweave.methods.compare.design import Design, estimable
from cellweave.methods.compare.sums import Sums

_FIGURES = ["log2_fold_change", "standard_error", "p_value"]
_LEAST_COUNTS, _LEAST_GENES = 10, 10
# Wald's normal tail takes the dispersions for known. A t's is a little heavier.
_FREEDOM = 100
# Starting other processes takes as long as this many genes do.
_PARALLEL_GENES = 10_000


def compare_genes(sums: Sums, cells: pd.DataFrame, design: Design, min_cells: int) -> pd.DataFrame:
    """``cells`` counts them, groups by samples."""
    is_large = ((sums.counts.sum(1) >= _LEAST_COUNTS).sum() > _PARALLEL_GENES) and len(cells) > 1
    tables = Parallel(min(cpu_count(), len(cells)) if is_large else 1)(
        delayed(_compare_group)(
            counts, sizes * (sizes >= min_cells), design.matrix, len(design.treated)
        )
        for counts, sizes in zip(sums.counts, cells.to_numpy(), strict=True)
    )
    keys = [cells.index, design.treated, sums.symbols.index]
    table = pd.MultiIndex.from_product(keys, names=["group", "condition", "gene"]).to_frame(
        index=False
    )
    table["symbol"] = sums.symbols[table["gene"]].to_numpy()
    table = table.join(pd.concat(tables, ignore_index=True))
    table.insert(7, "fdr", false_discovery_rates(table["p_value"].to_numpy()))
    return table


def _compare_group(
    counts: np.ndarray, cells: np.ndarray, matrix: np.ndarray, n_treated: int
) -> pd.DataFrame:
    """A row for each treated condition and gene."""
    used = (cells > 0) & (counts.sum(1) > 0)
    counts, cells, matrix = counts[used], cells[used], matrix[used]
    is_control = ~matrix[:, :n_treated].any(1)
    is_seen = (counts.sum(0) >= _LEAST_COUNTS) & ((counts > 0).sum(0) >= 2)
    reasons = {n: _why_untested(matrix, n, is_control, is_seen) for n in range(n_treated)}
    tested = [n for n, reason in reasons.items() if not reason]
    fitted = _deseq2(counts[:, is_seen], matrix, tested) if tested else {}
    levels = 1e6 * counts / counts.sum(1, keepdims=True)
    tables = []
    for n, reason in reasons.items():
        table = pd.DataFrame(np.nan, range(len(is_seen)), _FIGURES)
        if not reason:
            table.loc[is_seen] = fitted[n]
        failures = [~is_seen, table["p_value"].isna()]
        why = reason or np.select(failures, ["too few counts", "one sample is an outlier"], "")
        is_treated = matrix[:, n] > 0
        table["mean_per_million"] = levels[is_treated | is_control].sum(0) / max(
            (is_treated | is_control).sum(), 1
        )
        for side, chosen in [("", is_treated), ("_control", is_control)]:
            table[f"samples{side}"], table[f"cells{side}"] = chosen.sum(), cells[chosen].sum()
        tables.append(table.assign(untested=why))
    return pd.concat(tables)


def _why_untested(
    matrix: np.ndarray, column: int, is_control: np.ndarray, is_seen: np.ndarray
) -> str:
    if min(matrix[:, column].sum(), is_control.sum()) < 2:
        return "under two samples of a condition have enough cells"
    if not estimable(matrix, column) or np.linalg.matrix_rank(matrix) >= len(matrix):
        return "too few samples have enough cells to adjust for the covariates"
    return "too few genes have counts" if is_seen.sum() < _LEAST_GENES else ""


def _deseq2(counts: np.ndarray, matrix: np.ndarray, tested: list[int]) -> dict[int, np.ndarray]:
    """For each of the ``tested`` columns, genes by figures."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    # The samples that are left may not need every column.
    columns: list[int] = []
    for column in [*tested, *range(matrix.shape[1])]:
        if np.linalg.matrix_rank(matrix[:, [*columns, column]]) > len(columns):
            columns.append(column)
    samples = pd.RangeIndex(len(counts)).astype(str)
    results = {}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        model = DeseqDataSet(
            counts=pd.DataFrame(counts.astype(np.int64), samples).rename(columns=str),
            metadata=pd.DataFrame(index=samples),
            design=pd.DataFrame(matrix[:, columns], samples, list(map(str, columns))),
            size_factors_fit_type="ratio" if counts.all(0).sum() >= _LEAST_GENES else "poscounts",
            n_cpus=1,
            quiet=True,
        )
        model.deseq2()
        for n in tested:
            contrast = np.equal(columns, n).astype(float)
            test = DeseqStats(model, contrast, independent_filter=False, n_cpus=1, quiet=True)
            test.summary()
            found = test.results_df
            p_values = 2 * stats.t.sf(found["stat"].abs().where(found["pvalue"].notna()), _FREEDOM)
            results[n] = np.column_stack([found["log2FoldChange"], found["lfcSE"], p_values])
    return results
