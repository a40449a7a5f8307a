"""Finding and checking a file's spliced and unspliced layers."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.data.count_checks import invalid_values, signs_of_transformation
from cellweave.data.counts import as_csr, as_matrix
from cellweave.data.genes import counts_of, gene_names
from cellweave.data.large.streamed import Matrix
from cellweave.data.large.tables import is_on_disk
from cellweave.methods.velocity.params import LayerParams

COUNTS = ("spliced", "unspliced")
MOMENTS = ("Ms", "Mu")
MIN_CELLS = 30
# In obsm: where the cells' neighbours were found.
SPACE = "X_smoothing"
# kb-python calls them mature and nascent.
_ALIASES = {"spliced": ("spliced", "mature"), "unspliced": ("unspliced", "nascent")}


def find_layers(
    adata: AnnData, params: LayerParams, *, check: bool = True, afresh: bool = False
) -> dict[str, str]:
    """The file's name for each of ``COUNTS`` and ``MOMENTS`` that it has as a complete pair.

    Its moments are ignored if counts are named, or are there to be smoothed ``afresh``.
    """
    have = [name for name in adata.layers if name is not None]
    given = dict(zip(COUNTS, (params.spliced_layer, params.unspliced_layer), strict=True))
    found = {}
    for role, name in given.items():
        if name is not None:
            _require(adata, name)
        spellings = (n for alias in _ALIASES[role] for n in have if n.lower() == alias)
        found[role] = name or (role if role in have else next(spellings, ""))
    names = found if all(found.values()) else {}
    afresh = afresh or params.embedding is not None
    if set(MOMENTS) <= set(have) and not (any(given.values()) or (names and afresh)):
        names = names | {name: name for name in MOMENTS}
    if not names:
        absent = " or ".join(role for role, name in found.items() if not name)
        raise InputError(
            f"The data has no {absent} layer: its {adata.n_obs:,} cells and {adata.n_vars:,} genes "
            f"have the layers {listing(have)}. Count with velocyto, STARsolo or kb-python, or name "
            "the layers with spliced_layer and unspliced_layer."
        )
    for role, name in names.items():
        if problem := _problem(adata, name, is_counts=check and MOMENTS[0] not in names):
            raise InputError(
                f"The {role} layer {name!r} {problem}, so 0 of {adata.n_vars:,} genes can be used "
                f"in its {adata.n_obs:,} cells. Smoothing needs counts that were not logged. If "
                "they only look transformed, set preprocess.check_counts=false (check_counts=False "
                "in Python)."
            )
    if len(set(names.values())) < len(names):
        raise InputError("spliced_layer and unspliced_layer name the same layer.")
    return names


def read_layer(adata: AnnData, name: str, var: pd.DataFrame | None = None) -> Matrix:
    """Float32 values for each distinct gene, as ``var`` or else ``adata`` names them."""
    var = adata.var if var is None else var
    return counts_of(as_matrix(values_of(adata, name)), var, gene_names(var).dropna())


def values_of(adata: AnnData, name: str) -> Any:
    if adds_ambiguous(adata, name):
        return as_csr(adata.layers[name]) + as_csr(adata.layers["ambiguous"])
    return adata.X if name == "X" else adata.layers[name]


def adds_ambiguous(adata: AnnData, name: str) -> bool:
    """kb-python calls a read within one exon ambiguous, where velocyto calls it spliced."""
    return name == "mature" and "ambiguous" in adata.layers


def moments_of(adata: AnnData, name: str) -> Any:
    """Dense or tidy CSR: SciPy's ``min`` and ``max`` would tidy the user's own matrix."""
    values = values_of(adata, name)
    return as_csr(values) if sparse.issparse(values) or hasattr(values, "to_memory") else values


def require_tables(n_tables: int, n_cells: int, n_genes: int) -> None:
    """Refuse dense float32 tables of cells by genes that memory cannot hold."""
    job = f"Velocity for {n_cells:,} cells and {n_genes:,} genes"
    require_memory(4 * n_tables * n_cells * n_genes, job, "Lower n_top_genes, use fewer cells")


def _problem(adata: AnnData, name: str, *, is_counts: bool) -> str | None:
    matrix = as_matrix(values_of(adata, name))
    problem = invalid_values(matrix, adata.obs_names, adata.var_names)
    # scVelo normalises its layers in place, and they are normalised here in any case.
    return problem or (signs_of_transformation(matrix, may_be_scaled=True) if is_counts else None)


def check_moments(adata: AnnData, *names: str) -> None:
    for name in names:
        _require(adata, name)
        if is_on_disk(values := moments_of(adata, name)):  # then cellweave made it
            continue
        if 0 in adata.shape or not np.isfinite([values.min(), values.max()]).all():
            raise InputError(f"The layer {name!r} is empty, or holds NaN or infinite values.")
        if not values.max() > 0:
            raise InputError(f"The layer {name!r} holds no positive value.")
    if len(set(names)) < len(names):
        raise InputError("spliced_layer and unspliced_layer name the same layer.")


def _require(adata: AnnData, name: str) -> None:
    have = [name for name in adata.layers if name is not None] + ["X"] * (adata.X is not None)
    if name not in have:
        raise InputError(f"There is no layer {name!r}. The data holds {listing(have)}.")
