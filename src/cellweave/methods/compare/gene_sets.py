"""Sets of genes that move together, by Wu and Smyth's test, which allows for their correlation."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import linalg, sparse, stats

from cellweave.core.errors import InputError, listing
from cellweave.data.gene_identity import identifiers, lasting_form
from cellweave.data.genes import gene_names
from cellweave.data.linear import false_discovery_rates
from cellweave.methods.compare.design import Design
from cellweave.methods.compare.sums import Sums

COLUMNS = [
    "group",
    "condition",
    "set",
    "genes",
    "mean_log2_fold_change",
    "p_value",
    "leading_genes",
]
_LEAST_GENES, _LEADING = 5, 8
_LEAST_CORRELATION = 0.01


def members_of(sets: Mapping[str, Sequence[str]], var: pd.DataFrame) -> sparse.csr_matrix:
    """Sets by the data's distinct genes, matched by any of their names in any letter case."""
    genes, names = gene_names(var), pd.concat(identifiers(var).values())
    known = pd.Series(genes.get_indexer(names.index), lasting_form(names).str.upper())
    listed = pd.Series(list(map(list, sets.values()))).explode().dropna()
    places = (
        lasting_form(listed).str.upper().map(known[known >= 0].groupby(level=0).first()).dropna()
    )
    entries = np.ones(len(places)), (places.index, places.to_numpy(int))
    members = sparse.csr_matrix(entries, (len(sets), len(genes))).sign()
    if members.sum(1).max() < _LEAST_GENES:
        raise InputError(
            f"No gene set has {_LEAST_GENES} of the data's genes ({listing(genes, 3)}). The sets "
            f"name theirs like {listing(listed, 3)}."
        )
    return members


def compare_sets(
    names: list[str],
    members: sparse.csr_matrix,
    genes: pd.DataFrame,
    sums: Sums,
    used: pd.DataFrame,
    design: Design,
) -> pd.DataFrame:
    """``used`` marks the samples that were tested, groups by samples."""
    rows = []
    for (group, condition), table in genes.groupby(["group", "condition"], sort=False):
        if (is_tested := table["p_value"].notna().to_numpy()).any():
            samples = used.loc[group].to_numpy()
            logs = np.log1p(sums.per_million(used.index.get_loc(group))[samples][:, is_tested])
            residuals = linalg.null_space(design.matrix[samples].T).T @ logs
            found = _tested(members[:, is_tested], table[is_tested], residuals)
            rows += [(group, condition, names[number], *figures) for number, *figures in found]
    table = pd.DataFrame(rows, columns=COLUMNS).sort_values("p_value", ignore_index=True)
    table.insert(6, "fdr", false_discovery_rates(table["p_value"].to_numpy(float)))
    return table


def _tested(
    members: sparse.csr_matrix, genes: pd.DataFrame, residuals: np.ndarray
) -> Iterator[list]:
    changes, symbols = genes["log2_fold_change"].to_numpy(), genes["symbol"].to_numpy()
    scores = np.sign(changes) * stats.norm.isf(genes["p_value"].clip(lower=1e-300) / 2)
    residuals = residuals / (np.linalg.norm(residuals, axis=0) + 1e-12)
    for number, own in enumerate(np.split(members.indices, members.indptr[1:-1])):
        if _LEAST_GENES <= (size := len(own)) <= (n := len(scores)) - _LEAST_GENES:
            inflation = np.square(residuals[:, own].sum(1)).sum() / size
            inflation = max(inflation, 1 + (size - 1) * _LEAST_CORRELATION)
            gap = n / (n - size) * (scores[own].mean() - scores.mean())
            variance = (n * scores.var() - gap**2 * size * (n - size) / n) / (n - 2)
            t = gap / np.sqrt(variance * (inflation / size + 1 / (n - size)))
            leading = ", ".join(symbols[own[np.argsort(-t * scores[own])[:_LEADING]]])
            yield [
                number,
                size,
                changes[own].mean(),
                2 * stats.t.sf(abs(t), len(residuals)),
                leading,
            ]
