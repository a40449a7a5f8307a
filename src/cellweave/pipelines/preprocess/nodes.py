"""The node of ``preprocess`` that is not simply one of the method's functions."""

from typing import Any

import pandas as pd
from anndata import AnnData

from cellweave.methods.preprocess import report


def report_quality(
    cells: AnnData,
    query: AnnData,
    dropped_cells: pd.DataFrame,
    dropped_genes: pd.DataFrame,
    source: str | None,
) -> tuple[dict[str, Any], str]:
    summary = report.summarise(cells, query, dropped_cells)
    return summary, report.render(cells, dropped_cells, dropped_genes, summary, source)
