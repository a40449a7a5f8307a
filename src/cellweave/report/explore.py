"""``explore.html``: a sample of the cells on their UMAP, with as many genes as open quickly."""

import base64
import json
import zlib
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from plotly.offline import get_plotlyjs
from scipy import sparse

from cellweave.data.columns import UNLABELLED, in_natural_order, sample_of_groups
from cellweave.data.count_checks import cell_totals
from cellweave.data.gene_identity import symbols_of
from cellweave.data.genes import counts_of, gene_names, log_normalised
from cellweave.data.stamp import stamped
from cellweave.report.figures import GREY, PALETTE
from cellweave.report.page import TEMPLATES

_MOST_CELLS, _MOST_COLUMNS, _MOST_GROUPS = 20_000, 100, 300
_MOST_COUNTS = 6_000_000
# One byte holds a gene's log level, in these steps.
_STEP = 0.04
_QUALITY = {"qc_counts": "Counts", "qc_genes": "Genes", "qc_mito_fraction": "Mitochondrial share"}
_LEADING = ["cluster_name", "clusters", "kept", "reason", "doublet_score"]


def render_explorer(
    cells: AnnData, counts: Any, samples: np.ndarray, markers: pd.DataFrame, source: str | None
) -> str:
    """``cells`` have been through cleanup. ``counts`` gives their rows, and may lie on disk."""
    clusters = cells.obs["clusters"].to_numpy(str)
    rows = sample_of_groups(clusters, 0, _MOST_CELLS)
    names = cells.obs["cluster_name"].astype(str).groupby(clusters).first()
    obs = cells.obs.iloc[rows]
    columns = {name: _column(obs[name]) for name in [*obs.columns.intersection(_LEADING), *obs]}
    data = {
        "x": cells.obsm["X_umap"][rows, 0].astype(float).round(2).tolist(),
        "y": cells.obsm["X_umap"][rows, 1].astype(float).round(2).tolist(),
        "columns": [[n, column] for n, column in columns.items() if column][:_MOST_COLUMNS],
        "clusters": _clusters(cells.obs, names, samples, markers),
        "headings": stamped({}, clusters).columns.tolist(),
        "palette": PALETTE,
        "grey": GREY,
        "step": _STEP,
    }
    genes = {} if counts is None else _genes(counts[rows], cells.var, markers)
    n_genes = len(gene_names(cells.var))
    held = "all genes" if len(genes) == n_genes else f"{len(genes):,} of {n_genes:,} genes"
    about = f"This page holds {len(rows):,} of {cells.n_obs:,} cells, and {held}"
    about += ": markers, then the most variable." if 0 < len(genes) < n_genes else "."
    return TEMPLATES.get_template("explore.html").render(
        title="explorer",
        source=source,
        about=about,
        data=_script(data),
        genes=_script(list(genes.items())),
        plotly=get_plotlyjs(),
    )


def _script(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _column(column: pd.Series) -> dict[str, list] | None:
    """Numbers, or groups; nothing for a column that names each cell."""
    if column.dtype.kind in "fiu" and column.nunique() > 12:
        values = column.to_numpy(float, na_value=np.nan)
        return {"values": [float(f"{v:.4g}") if np.isfinite(v) else None for v in values]}
    text = column.astype(str).fillna(UNLABELLED)
    if (
        len(groups := in_natural_order(text.unique())) > _MOST_GROUPS
        and column.name not in _LEADING
    ):
        return None
    return {"groups": groups, "codes": pd.Index(groups).get_indexer(text).tolist()}


def _clusters(
    obs: pd.DataFrame, names: pd.Series, samples: np.ndarray, markers: pd.DataFrame
) -> list[dict[str, Any]]:
    """From all cells, not the sample."""
    clusters, kept = obs["clusters"].to_numpy(str), obs["kept"].to_numpy(bool)
    quality = obs.filter(_QUALITY).rename(columns=_QUALITY).groupby(clusters).median()
    sizes = pd.Series(kept).groupby(clusters).agg(["size", "sum"])
    held = pd.crosstab(clusters, samples, kept, aggfunc="sum").fillna(0)[in_natural_order(samples)]
    shares = held / held.sum().clip(lower=1)
    return [
        {
            "id": cluster,
            "name": names[cluster],
            "quality": [
                ["Cells", f"{sizes['size'][cluster]:,}"],
                ["Kept", f"{sizes['sum'][cluster]:,}"],
                *(
                    [f"{n}, median", f"{v:,.{0 if v > 1 else 3}f}"]
                    for n, v in quality.loc[cluster].items()
                ),
            ],
            "markers": [
                [m.symbol, f"{m.log2_fold_change:.1f}", f"{m.detected:.0%}", f"{m.p_adjusted:.0e}"]
                for m in markers[markers["cluster"] == cluster].head(10).itertuples()
            ],
            "samples": [
                [s, f"{n:,.0f}", f"{shares[s][cluster]:.1%}"] for s, n in held.loc[cluster].items()
            ],
        }
        for cluster in in_natural_order(names.index)
    ]


def _genes(counts: sparse.csr_matrix, var: pd.DataFrame, markers: pd.DataFrame) -> dict[str, str]:
    """Each is packed alone, so that the page unpacks only the one that is asked for."""
    names = gene_names(var)
    counts = counts_of(counts, var, names)
    logs = log_normalised(counts, np.maximum(cell_totals(counts), 1)).tocsc()
    means = logs.mean(0).A1
    dispersions = logs.power(2).mean(0).A1 / (means + 0.01) - means
    order = np.lexsort((-dispersions, ~names.isin(markers["gene"])))
    order = order[(np.diff(logs.indptr) + 30)[order].cumsum() <= _MOST_COUNTS]
    symbols, packed = symbols_of(names, var).to_numpy(), {}
    for gene in order:
        levels, span = np.zeros(logs.shape[0], np.uint8), slice(*logs.indptr[gene : gene + 2])
        levels[logs.indices[span]] = np.ceil(logs.data[span] / _STEP)
        name = symbols[gene]
        packed[names[gene] if name in packed else name] = base64.b64encode(
            zlib.compress(levels, 1)
        ).decode()
    return packed
