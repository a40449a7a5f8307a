"""From a file's layers to the scaled moments of the genes that can be fitted."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.counts import Counts
from cellweave.data.gene_matching import align_genes
from cellweave.data.large.tables import Table, are_too_large, is_on_disk, new_table
from cellweave.graph.maps import sample_rows
from cellweave.graph.neighbours import Neighbours, find_neighbours
from cellweave.methods.velocity import moments
from cellweave.methods.velocity.gene_filter import GeneFilter
from cellweave.methods.velocity.gene_layers import SCALES, GeneLayers
from cellweave.methods.velocity.layers import (
    MOMENTS,
    find_layers,
    require_tables,
)
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.moments import Scale
from cellweave.methods.velocity.params import LayerParams, PreparationParams
from cellweave.methods.velocity.steady_state import fit_steady_state

# In ``uns``: what new cells need in order to be prepared in the same way.
RECIPE = "cellweave_moments"
_LEAST_SLOPE = 0.01
# Ms and Mu, and one of them again while its parts are joined.
_TABLES = 3
# Variable genes and principal components come from this many.
_SAMPLED_CELLS = 30_000
# Of cells whose moments lie on disk, these are held for training.
TRAINING_CELLS = 50_000
_CHUNK_CELLS = 10_000


def prepare(
    adata: AnnData,
    params: PreparationParams,
    seed: int,
    *,
    check: bool = True,
    may_spill: bool = False,
) -> tuple[AnnData, pd.DataFrame]:
    """The cells with their fitted genes, and a table of the other genes with a reason for each.

    With ``may_spill``, large moments lie on disk.
    """
    layers = GeneLayers(adata, find_layers(adata, params, check=check))
    passing = GeneFilter(layers.genes)
    if layers.counts:
        enough = moments.shared_counts(*layers.counts) >= params.min_shared_counts
        passing.keep(enough, f"fewer than {params.min_shared_counts:g} shared counts")
    depths = layers.depths()
    depth = depths.sum()
    variable = moments.most_variable(_sample(layers, passing.left, depth, seed), params.n_top_genes)
    passing.keep(np.isin(np.arange(len(passing.left)), variable), "not variable enough")
    on_disk = _must_spill(adata.n_obs, len(passing.left), may_spill=may_spill)
    space = _space(adata, params, layers, passing.left, depth, params.n_pcs, seed)
    neighbours = _neighbours(space, params.n_neighbors)

    tables: list[pd.DataFrame] = []
    kept: tuple[list[Table], ...] = [], []
    for pair in layers.in_gene_chunks(passing.left, depth, neighbours):
        scales = [Scale.of(part) for part in pair]
        pair = [scale.apply(part) for scale, part in zip(scales, pair, strict=True)]
        slope, r2, correlation = fit_steady_state(*pair)
        # The most dynamic genes trace a wide loop, which no line fits well.
        related = (r2 > params.min_r2) | (correlation > params.min_correlation)
        fits = related & (slope > _LEAST_SLOPE)
        columns = dict(zip(SCALES, (*scales[0], *scales[1]), strict=True))
        tables.append(pd.DataFrame(columns | {"fits": fits}))
        for parts, part in zip(kept, pair, strict=True):
            parts.append(_stored(part[:, fits], on_disk=on_disk))
    table = pd.concat(tables).set_axis(layers.genes[passing.left])
    fits = table.pop("fits").to_numpy()
    passing.keep(fits, "unspliced does not follow spliced")

    recipe = {"depths": depths, "n_top_genes": len(variable), "n_pcs": params.n_pcs}
    scaled = [_joined(parts) for parts in kept]
    cells = layers.assemble(passing.left, table[fits], scaled, space, neighbours, passing.summary())
    cells.uns[RECIPE] = recipe | {
        "n_neighbors": params.n_neighbors or 0,
        "is_scaled": layers.is_scaled,
    }
    return cells, passing.dropped()


def recipe_of(cells: AnnData) -> dict[str, Any]:
    """How ``prepare`` made these cells, as JSON; empty if it did not."""
    if RECIPE not in cells.uns or not set(SCALES) <= set(cells.var):
        return {}
    recipe = dict(cells.uns[RECIPE])
    depths = recipe.pop("depths").rename_axis("gene").reset_index().to_dict("list")
    numbers = {name: int(value) for name, value in recipe.items()}
    return numbers | {"depths": depths, "scales": cells.var[SCALES].to_dict("list")}


def prepare_like(
    adata: AnnData,
    genes: pd.Index,
    recipe: dict[str, Any],
    params: LayerParams,
    seed: int,
    *,
    check: bool = True,
    ignore_case: bool = False,
    may_spill: bool = False,
    aliases: dict[str, list[str]] | None = None,
) -> AnnData:
    """New cells on a model's scale, with those of its ``genes`` that they have."""
    if not recipe:
        raise InputError(
            "This model's moments were not made by cellweave, so new cells cannot be prepared "
            "like them. Prepare them in the same way yourself, and pass them to its methods."
        )
    names = find_layers(adata, params, check=check)
    depths = pd.DataFrame(recipe["depths"]).set_index("gene")
    nothing = Counts(sparse.csr_matrix((0, adata.n_vars)), adata.var, "")
    found = align_genes(nothing, genes, aliases, ignore_case=ignore_case, besides=depths.index)
    on_disk = _must_spill(adata.n_obs, len(genes) - len(found.missing), may_spill=may_spill)
    layers = GeneLayers(adata, names, var := adata.var.set_axis(found.names))
    if layers.is_scaled and not recipe["is_scaled"]:
        layers = GeneLayers(adata, find_layers(adata, params, afresh=True), var)
    if layers.is_scaled != recipe["is_scaled"]:
        scaled_side = "new cells come with" if layers.is_scaled else "model was trained on"
        raise InputError(
            f"The {scaled_side} moments that were already scaled from 0 to 1, so the two cannot be "
            "put on one scale. Give both their spliced and unspliced counts, and set "
            "spliced_layer=spliced."
        )
    depth = depths.reindex(layers.genes).sum()
    sample = _sample(layers, np.arange(len(layers.genes)), depth, seed)
    variable = moments.most_variable(sample, recipe["n_top_genes"])
    space = _space(adata, params, layers, variable, depth, recipe["n_pcs"], seed)
    neighbours = _neighbours(space, recipe["n_neighbors"])

    table = pd.DataFrame(recipe["scales"], genes).drop(found.missing)
    columns = layers.genes.get_indexer(table.index)
    kept: tuple[list[Table], ...] = [], []
    done = 0
    for pair in layers.in_gene_chunks(columns, depth, neighbours):
        scales, done = table[done : done + pair[0].shape[1]], done + pair[0].shape[1]
        for layer, parts, part in zip(MOMENTS, kept, pair, strict=True):
            scale = Scale(*scales[[f"{layer}_low", f"{layer}_span"]].to_numpy(np.float32).T)
            parts.append(_stored(scale.apply(part), on_disk=on_disk))
    scaled = [_joined(parts) for parts in kept]
    return layers.assemble(columns, table, scaled, space, neighbours, found.note)


def _must_spill(n_cells: int, n_genes: int, *, may_spill: bool) -> bool:
    on_disk = may_spill and are_too_large(_TABLES, n_cells, n_genes)
    require_tables(_TABLES, min(n_cells, TRAINING_CELLS) if on_disk else n_cells, n_genes)
    return on_disk


def _stored(values: np.ndarray, *, on_disk: bool) -> Table:
    table = new_table(*values.shape, on_disk=on_disk)
    table[:] = values
    return table


def _joined(parts: list[Table]) -> Table:
    """Empties ``parts``, so that only one layer at a time is held twice."""
    n_genes = sum(part.shape[1] for part in parts)
    whole = new_table(len(parts[0]), n_genes, on_disk=is_on_disk(parts[0]))
    for start in range(0, len(whole), _CHUNK_CELLS):
        rows = slice(start, start + _CHUNK_CELLS)
        whole[rows] = np.hstack([part[rows] for part in parts])
    parts.clear()
    return whole


def _sample(
    layers: GeneLayers, columns: np.ndarray, depth: pd.Series, seed: int
) -> sparse.csr_matrix:
    rows = sample_rows(layers.n_cells, seed, _SAMPLED_CELLS)
    return sparse.vstack(list(layers.values(0, rows, columns, depth)), "csr")


def _space(
    adata: AnnData,
    params: LayerParams,
    layers: GeneLayers,
    columns: np.ndarray,
    depth: pd.Series,
    n_pcs: int,
    seed: int,
) -> np.ndarray:
    if params.embedding is None:
        blocks = layers.values(0, np.arange(adata.n_obs), columns, depth)
        others = blocks if adata.n_obs > _SAMPLED_CELLS else None
        return moments.expression_space(_sample(layers, columns, depth, seed), others, n_pcs, seed)
    if params.embedding not in adata.obsm:
        raise InputError(
            f"The cells have no embedding {params.embedding!r}. Their obsm holds "
            f"{listing(adata.obsm)}."
        )
    space = dense(adata.obsm[params.embedding]).reshape(adata.n_obs, -1)
    if not np.isfinite(space).all():
        raise InputError(f"The embedding {params.embedding!r} holds NaN or infinite values.")
    return space


def _neighbours(space: np.ndarray, n_neighbors: int | None) -> Neighbours:
    # As in scanpy, the number counts the cell itself.
    return find_neighbours(space, (n_neighbors or int(np.clip(len(space) // 10, 5, 30))) - 1)
