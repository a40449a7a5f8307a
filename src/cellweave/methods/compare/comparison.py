"""All that differs between conditions, for one set of cells."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError
from cellweave.data.columns import UNLABELLED, in_natural_order
from cellweave.data.counts import Counts
from cellweave.methods.compare.abundance import compare_abundance
from cellweave.methods.compare.design import Design
from cellweave.methods.compare.events import Usage, compare_events
from cellweave.methods.compare.gene_sets import compare_sets, members_of
from cellweave.methods.compare.genes import compare_genes
from cellweave.methods.compare.params import CompareParams
from cellweave.methods.compare.samples import describe_samples
from cellweave.methods.compare.sums import sum_counts

logger = logging.getLogger(__name__)

_TOP, _MOST_TOP = 10, 100
_PROFILED = 2000


@dataclass(frozen=True)
class Comparison:
    """The tables of ``compare``. Those that do not apply are empty."""

    abundance: pd.DataFrame
    samples: pd.DataFrame
    # Each group's cells in each sample; and the top genes' or events' values there.
    cells: pd.DataFrame
    by_sample: pd.DataFrame
    genes: pd.DataFrame = field(default_factory=pd.DataFrame)
    events: pd.DataFrame = field(default_factory=pd.DataFrame)
    gene_sets: pd.DataFrame = field(default_factory=pd.DataFrame)


def count_cells(groups: np.ndarray, design: Design) -> tuple[np.ndarray, pd.DataFrame]:
    """Each cell's group as a code, -1 if it has none; and the cells, groups by samples."""
    names = pd.Index([name for name in in_natural_order(np.unique(groups)) if name != UNLABELLED])
    if names.empty:
        raise InputError("No cell has a label. Set label_key to another column, or to none.")
    codes, table = names.get_indexer(groups), np.zeros((len(names), len(design.conditions)), int)
    np.add.at(table, (codes[codes >= 0], design.of_cells[codes >= 0]), 1)
    return codes, pd.DataFrame(table, names, design.conditions.index)


def compare_counts(
    counts: Counts,
    groups: np.ndarray,
    design: Design,
    sets: Mapping[str, Sequence[str]] | None,
    params: CompareParams,
) -> Comparison:
    members = None if sets is None else members_of(sets, counts.var)
    codes, cells = count_cells(groups, design)
    sums = sum_counts(counts, codes, design.of_cells, cells.shape)
    logger.info("Testing %d group(s). %s", len(cells), design.describe())
    genes = compare_genes(sums, cells, design, params.min_cells)
    used = (cells >= params.min_cells) & (sums.counts.sum(2) > 0)
    tables = {"genes": genes}
    if sets is not None:
        tables["gene_sets"] = compare_sets(list(sets), members, genes, sums, used, design)

    def levels(group: int) -> np.ndarray:
        return np.where(used.to_numpy()[group, :, None], sums.per_million(group), np.nan)

    # Rare genes' logs are mostly noise.
    common = np.argsort(-sums.counts.sum(1), axis=1, kind="stable")[:, :_PROFILED]
    profiles = np.hstack([np.log(levels(g)[:, own] + 50) for g, own in enumerate(common)])
    top = [
        (
            row.group,
            row.symbol,
            levels(cells.index.get_loc(row.group))[:, sums.symbols.index.get_loc(row.gene)],
        )
        for row in _top(genes, "gene").itertuples()
    ]
    return _completed(tables, profiles, top, cells, design)


def compare_usage(usage: Usage, cells: pd.DataFrame, design: Design) -> Comparison:
    events = compare_events(usage, cells.index, design)
    psi = np.where(usage.reads > 0, usage.psi, np.nan)
    common = np.argsort(-usage.reads.sum(1), axis=1, kind="stable")[:, :_PROFILED]
    profiles = np.hstack([psi[g][:, own] for g, own in enumerate(common)])
    top = [
        (
            row.group,
            row.junction,
            psi[
                cells.index.get_loc(row.group),
                :,
                usage.events.index.get_indexer_for([row.junction])[0],
            ],
        )
        for row in _top(events, "event").itertuples()
    ]
    return _completed({"events": events}, profiles, top, cells, design)


def _top(tests: pd.DataFrame, feature: str) -> pd.DataFrame:
    ranked = tests.dropna(subset="p_value").sort_values("p_value", kind="stable")
    return ranked.drop_duplicates(["group", feature]).groupby("group").head(_TOP)[:_MOST_TOP]


def _completed(
    tables: dict[str, pd.DataFrame],
    profiles: np.ndarray,
    top: list,
    cells: pd.DataFrame,
    design: Design,
) -> Comparison:
    rows = [
        (group, name, sample, value)
        for group, name, values in top
        for sample, value in zip(cells.columns, values, strict=True)
    ]
    return Comparison(
        abundance=compare_abundance(cells, design),
        samples=describe_samples(profiles, cells, design),
        cells=cells.stack().rename_axis(["group", "sample"]).rename("cells").reset_index(),
        by_sample=pd.DataFrame(rows, columns=["group", "name", "sample", "value"]).dropna(),
        **tables,
    )
