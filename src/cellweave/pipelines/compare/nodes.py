"""The nodes of ``compare``, and the same in one call."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError
from cellweave.data.columns import (
    DEFAULT_BATCH_KEY,
    DEFAULT_LABEL_KEY,
    UNKNOWN,
    UNLABELLED,
    find_column,
    read_labels,
)
from cellweave.data.counts import find_counts
from cellweave.data.joining import rows_of
from cellweave.data.junctions.events import EVENT, JunctionFilters, group_into_events
from cellweave.data.record import assemble, record_of
from cellweave.io.gene_sets import read_gene_sets
from cellweave.methods.compare.params import CompareParams

_CLEANED = ["kept", "clusters", "cluster_name"]


def compare(
    adata: AnnData,
    condition_key: str,
    sample_key: str | None = None,
    label_key: str | None = None,
    *,
    layer: str | None = None,
    gene_sets: str | Path | Mapping[str, Sequence[str]] | None = None,
    **options: Any,
) -> Any:
    """What differs between conditions, in raw gene counts or junction reads.

    ``options`` are the pipeline's, such as ``control`` and ``covariates``. ``gene_sets`` may be a
    GMT file. The result has the tables ``genes``, ``events``, ``abundance``, ``gene_sets`` and
    ``samples``.
    """
    from cellweave.methods.compare.comparison import Comparison

    params = CompareParams.parse(options)
    sets = read_gene_sets(Path(gene_sets)) if isinstance(gene_sets, str | Path) else gene_sets
    design, groups, _ = check_design(
        adata, None, sample_key, None, condition_key, label_key, params
    )
    return Comparison(*compare_conditions(adata, design, groups, sets, layer, params))


def check_design(
    adata: AnnData,
    cleaned: pd.DataFrame | None,
    sample_key: str | None,
    batch_key: str | None,
    condition_key: str | None,
    label_key: str | None,
    params: CompareParams,
) -> tuple[Any, np.ndarray, list[str]]:
    """The design, each cell's group (none if it is left out), and a description of both."""
    from cellweave.methods.compare.design import read_design

    obs, record = adata.obs, record_of(adata)
    recorded = record.get("sample_key") or record.get("batch_key", DEFAULT_BATCH_KEY)
    condition_key = condition_key or record.get("condition_key")
    label_key = label_key or record.get("label_key")
    design = read_design(obs, sample_key or batch_key or recorded, condition_key, params)
    if cleaned is not None:
        if (rows_of(cleaned.index, obs.index) < 0).any():
            raise InputError(
                "The cells of the cleanup in output cannot be found by name in the input, which "
                "has changed or repeats its names. Give its cells.h5ad as input, with a new output."
            )
        cleaned = cleaned.reset_index(drop=True).reindex(rows_of(obs.index, cleaned.index))
    elif {"kept", "clusters", "confidence"} <= set(obs) and obs["kept"].dtype == bool:
        cleaned = obs.filter(_CLEANED)

    if label_key != "none" and (key := label_key or find_column(obs, DEFAULT_LABEL_KEY)):
        groups, source = read_labels(obs, key), f"the column {key!r}"
    elif label_key != "none" and cleaned is not None:
        names = cleaned.get("cluster_name", pd.Series(UNKNOWN, cleaned.index)).astype(str)
        names = names.where(names != UNKNOWN, "cluster " + cleaned["clusters"].astype(str))
        groups = names.fillna(UNLABELLED).to_numpy(str)
        source = "the named clusters"
    else:
        groups, source = np.full(len(obs), "all cells"), "all cells as one"
    if cleaned is not None:
        groups = np.where(cleaned["kept"].to_numpy(bool, na_value=False), groups, UNLABELLED)
    left_out = f"{(groups == UNLABELLED).sum():,} unlabelled or rejected cells are left out."
    return design, groups, [f"{design.describe()} The groups are {source}. {left_out}"]


def compare_conditions(
    adata: AnnData,
    design: Any,
    groups: np.ndarray,
    sets: Mapping[str, Sequence[str]] | None,
    counts_layer: str | None,
    params: CompareParams,
) -> tuple[pd.DataFrame, ...]:
    """The fields of a ``Comparison``."""
    from cellweave.methods.compare import comparison

    if not (params.junctions or EVENT in adata.var):
        found = comparison.compare_counts(
            find_counts(adata, counts_layer), groups, design, sets, params
        )
    elif sets is not None:
        raise InputError("These are junction reads, so leave out gene_sets.")
    else:
        codes, cells = comparison.count_cells(groups, design)
        usage = _usage(adata, counts_layer, codes, design.of_cells, cells.shape)
        found = comparison.compare_usage(usage, cells, design)
    return tuple(vars(found).values())


def _usage(
    adata: AnnData,
    layer: str | None,
    groups: np.ndarray,
    samples: np.ndarray,
    shape: tuple[int, int],
) -> Any:
    from cellweave.data.junctions.layers import junction_counts, ungrouped_counts
    from cellweave.methods.compare.events import Usage
    from cellweave.methods.splicing.differential_sums import Groups, group_sums

    counts = (junction_counts if EVENT in adata.var else ungrouped_counts)(
        adata, layer if layer in adata.layers else None
    )
    reads = assemble(counts, adata.obs[[]], adata.var, {}, {})
    reads = group_into_events(reads, JunctionFilters())[0]
    events = reads.var[EVENT].astype(str)
    psi, weights = np.zeros((2, *shape, len(events)), np.float32)
    everything = np.ones(len(events), bool)
    for sums in group_sums(
        reads.X, pd.factorize(events)[0], Groups(groups, samples, *shape), everything
    ):
        weights[..., sums.junctions] = sums.weight
        psi[..., sums.junctions] = sums.psi / sums.weight.clip(1e-9)
    return Usage(psi, weights, events)


def report_comparison(
    notes: list[str], source: str | None, params: CompareParams, *tables: pd.DataFrame
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.compare import report, verdict
    from cellweave.methods.compare.comparison import Comparison
    from cellweave.report.page import render_page

    found = Comparison(*tables)
    judged = verdict.judge(found, params.fdr)
    page = render_page("compare", source, judged, report.sections(found, notes, params.fdr))
    return judged.metrics() | verdict.summarise(found, params.fdr), page
