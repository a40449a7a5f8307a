"""From a file's layers to the scaled moments of the genes that can be fitted."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.data.count_checks import cell_totals
from cellweave.data.counts import Counts
from cellweave.data.gene_matching import align_genes
from cellweave.data.genes import cells_per_gene, gene_names
from cellweave.data.record import RECORD, assemble
from cellweave.graph.clusters import umap_weights
from cellweave.graph.neighbours import Neighbours, find_neighbours
from cellweave.methods.velocity import moments
from cellweave.methods.velocity.layers import (
    COUNTS,
    MIN_CELLS,
    MOMENTS,
    find_layers,
    read_layer,
    require_tables,
)
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.moments import Scale
from cellweave.methods.velocity.params import LayerParams, PreparationParams
from cellweave.methods.velocity.steady_state import fit_steady_state
from cellweave.training.minibatches import chunks

logger = logging.getLogger(__name__)

# In ``uns``: what new cells need in order to be prepared in the same way.
RECIPE = "cellweave_moments"
SPACE = "X_smoothing"
_MIN_GENES = 3
_CHUNK_GENES = 128
_LEAST_SLOPE = 0.01
# Ms and Mu, and one of them again while its parts are joined.
_TABLES = 3
_SCALES = [f"{layer}_{part}" for layer in MOMENTS for part in Scale._fields]


def prepare(
    adata: AnnData, params: PreparationParams, seed: int, *, check: bool = True
) -> tuple[AnnData, pd.DataFrame]:
    """The cells with their fitted genes, and a table of the other genes with a reason for each."""
    layers = _Layers(adata, find_layers(adata, params, check=check))
    funnel = _Funnel(layers.genes)
    if layers.counts:
        enough = moments.shared_counts(*layers.counts) >= params.min_shared_counts
        funnel.keep(enough, f"fewer than {params.min_shared_counts:g} shared counts")
    depths = layers.depths()
    depth = depths.sum()
    variable = moments.most_variable(layers.values(0, funnel.left, depth), params.n_top_genes)
    funnel.keep(np.isin(np.arange(len(funnel.left)), variable), "not variable enough")
    require_tables(_TABLES, adata.n_obs, len(funnel.left))
    space = _space(adata, params, layers.values(0, funnel.left, depth), params.n_pcs, seed)
    neighbours = _neighbours(space, params.n_neighbors)

    tables: list[pd.DataFrame] = []
    kept: tuple[list[np.ndarray], ...] = [], []
    for pair in layers.in_gene_chunks(funnel.left, depth, neighbours):
        scales = [Scale.of(part) for part in pair]
        pair = [scale.apply(part) for scale, part in zip(scales, pair, strict=True)]
        slope, r2, correlation = fit_steady_state(*pair)
        # The most dynamic genes trace a wide loop, which no line fits well.
        related = (r2 > params.min_r2) | (correlation > params.min_correlation)
        fits = related & (slope > _LEAST_SLOPE)
        columns = dict(zip(_SCALES, (*scales[0], *scales[1]), strict=True))
        tables.append(pd.DataFrame(columns | {"fits": fits}))
        for parts, part in zip(kept, pair, strict=True):
            parts.append(part[:, fits])
    table = pd.concat(tables).set_axis(layers.genes[funnel.left])
    fits = table.pop("fits").to_numpy()
    funnel.keep(fits, "unspliced does not follow spliced")

    recipe = {"depths": depths, "n_top_genes": len(variable), "n_pcs": params.n_pcs}
    scaled = [_joined(parts) for parts in kept]
    cells = layers.assemble(funnel.left, table[fits], scaled, space, neighbours, funnel.summary())
    cells.uns[RECIPE] = recipe | {
        "n_neighbors": params.n_neighbors or 0,
        "is_scaled": layers.is_scaled,
    }
    return cells, funnel.dropped()


def recipe_of(cells: AnnData) -> dict[str, Any]:
    """How ``prepare`` made these cells, as JSON; empty if it did not."""
    if RECIPE not in cells.uns or not set(_SCALES) <= set(cells.var):
        return {}
    recipe = dict(cells.uns[RECIPE])
    depths = recipe.pop("depths").rename_axis("gene").reset_index().to_dict("list")
    numbers = {name: int(value) for name, value in recipe.items()}
    return numbers | {"depths": depths, "scales": cells.var[_SCALES].to_dict("list")}


def prepare_like(
    adata: AnnData,
    genes: pd.Index,
    recipe: dict[str, Any],
    params: LayerParams,
    seed: int,
    *,
    check: bool = True,
    ignore_case: bool = False,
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
    require_tables(_TABLES, adata.n_obs, len(genes) - len(found.missing))
    layers = _Layers(adata, names, var := adata.var.set_axis(found.names))
    if layers.is_scaled and not recipe["is_scaled"]:
        layers = _Layers(adata, find_layers(adata, params, afresh=True), var)
    if layers.is_scaled != recipe["is_scaled"]:
        scaled_side = "new cells come with" if layers.is_scaled else "model was trained on"
        raise InputError(
            f"The {scaled_side} moments that were already scaled from 0 to 1, so the two cannot be "
            "put on one scale. Give both their spliced and unspliced counts, and set "
            "spliced_layer=spliced."
        )
    depth = depths.reindex(layers.genes).sum()
    spliced = layers.values(0, np.arange(len(layers.genes)), depth)
    spliced = spliced[:, moments.most_variable(spliced, recipe["n_top_genes"])]
    space = _space(adata, params, spliced, recipe["n_pcs"], seed)
    neighbours = _neighbours(space, recipe["n_neighbors"])

    table = pd.DataFrame(recipe["scales"], genes).drop(found.missing)
    columns = layers.genes.get_indexer(table.index)
    pairs = layers.in_gene_chunks(columns, depth, neighbours)
    scaled = [
        Scale(*table[[f"{layer}_low", f"{layer}_span"]].to_numpy(np.float32).T).apply(
            np.hstack(parts)
        )
        for layer, parts in zip(MOMENTS, zip(*pairs, strict=True), strict=True)
    ]
    return layers.assemble(columns, table, scaled, space, neighbours, found.note)


class _Layers:
    """A file's counts, its moments, or both, by distinct gene."""

    def __init__(
        self, adata: AnnData, names: dict[str, str], var: pd.DataFrame | None = None
    ) -> None:
        if adata.n_obs < MIN_CELLS:
            raise InputError(f"Velocity needs {MIN_CELLS} cells or more, not {adata.n_obs}.")
        self._adata, self._var = adata, adata.var if var is None else var
        self.genes = gene_names(self._var).dropna()
        self.counts, self._moments = (
            [read_layer(adata, names[role], self._var) for role in roles if role in names]
            for roles in (COUNTS, MOMENTS)
        )
        self._totals = [cell_totals(layer) for layer in self._moments or self.counts]

    @cached_property
    def is_scaled(self) -> bool:
        """Whether the file's moments have lost their units to a scale for each gene."""
        if not self._moments:
            return False
        tops = dense(self._moments[0].max(0))
        return _SCALES[0] in self._var or np.allclose(tops[tops > 0], 1, atol=1e-3)

    def depths(self) -> pd.DataFrame:
        """Each detected gene's part in a typical cell's total."""
        parts, layers = {}, self._moments or self.counts
        for name, layer, totals in zip(COUNTS, layers, self._totals, strict=True):
            typical = totals.mean() if self._moments else np.median(totals[totals > 0])
            parts[name] = cell_totals(layer.T) / totals.sum() * typical
        return pd.DataFrame(parts, self.genes)[sum(map(cells_per_gene, layers)) > 0]

    def values(self, layer: int, columns: np.ndarray, depth: pd.Series) -> sparse.csr_matrix:
        """Spliced (0) or unspliced (1) at ``depth``: the file's own moments, or else its counts."""
        values, totals = (self._moments or self.counts)[layer][:, columns], self._totals[layer]
        if self.is_scaled:
            return values
        totals = np.full_like(totals, totals.mean()) if self._moments else totals
        return moments.normalised(values, totals, depth[COUNTS[layer]])

    def in_gene_chunks(
        self, columns: np.ndarray, depth: pd.Series, neighbours: Neighbours
    ) -> Iterator[list[np.ndarray]]:
        """Both layers' dense moments, a few genes at a time."""
        average = None if self._moments else moments.averaging(neighbours)
        for part in chunks(columns, _CHUNK_GENES):
            pair = [self.values(layer, part, depth).toarray() for layer in (0, 1)]
            yield pair if average is None else [average @ values for values in pair]

    def assemble(
        self,
        columns: np.ndarray,
        scales: pd.DataFrame,
        scaled: list[np.ndarray],
        space: np.ndarray,
        neighbours: Neighbours,
        gene_note: str,
    ) -> AnnData:
        """The cells, with their graph stored as scanpy does."""
        adata, k = self._adata, neighbours.indices.shape[1] + 1
        notes = [
            gene_note,
            "The file's own Ms and Mu are used, and are not smoothed again. To smooth its counts "
            "afresh, set spliced_layer=spliced."
            if self._moments
            else f"Counts are averaged over {k} neighbours.",
        ]
        for note in notes:
            logger.info("%s", note)
        record = dict(adata.uns.get(RECORD, {}))
        if self.counts:
            spliced, unspliced = (counts.sum(dtype=np.float64) for counts in self.counts)
            record["unspliced_share"] = unspliced / (spliced + unspliced)
            notes.append(f"{record['unspliced_share']:.0%} of the counts are unspliced.")
        record["notes"] = [*record.get("notes", []), *notes]
        var = self._var[~self._var.index.duplicated()].loc[scales.index].assign(**scales)
        counts = [layer[:, columns] for layer in self.counts]
        x = counts[0] if counts else scaled[0]
        cells = assemble(x, adata.obs, var, {**adata.obsm, SPACE: space}, record)
        cells.layers.update(
            [*zip(MOMENTS, scaled, strict=True), *zip(COUNTS, counts, strict=False)]
        )
        if "transitions" in adata.uns:
            cells.uns["transitions"] = adata.uns["transitions"]
        # scVelo takes a stored distance of zero for no neighbour.
        cells.obsp["distances"] = neighbours.matrix(np.maximum(neighbours.distances, 1e-9))
        cells.obsp["connectivities"] = umap_weights(neighbours).astype(np.float32)
        cells.uns["neighbors"] = {
            "connectivities_key": "connectivities",
            "distances_key": "distances",
            "params": {"n_neighbors": k, "method": "umap", "metric": "euclidean", "use_rep": SPACE},
        }
        return cells


class _Funnel:
    """The genes that are left after each filter."""

    def __init__(self, genes: pd.Index) -> None:
        self.left = np.arange(len(genes))
        self._reasons = pd.Series("", genes, dtype=object)
        self._losses: list[str] = []

    def keep(self, passes: np.ndarray, reason: str) -> None:
        self._reasons.iloc[self.left[~passes]] = reason
        self._losses.append(f"{reason}, {np.count_nonzero(~passes):,}")
        self.left = self.left[passes]
        if len(self.left) < _MIN_GENES:
            raise InputError(
                f"{self.summary()} At least {_MIN_GENES} are needed, so this data gives no "
                "velocity that can be trusted. Check that the layers are not swapped or nearly "
                "empty, or lower min_shared_counts or min_r2."
            )

    def summary(self) -> str:
        left, losses = f"{len(self.left):,} of {len(self._reasons):,}", "; ".join(self._losses)
        return f"{left} genes pass the filters. Left out: {losses}."

    def dropped(self) -> pd.DataFrame:
        return self._reasons[self._reasons != ""].rename_axis("gene").reset_index(name="reason")


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """Empties ``parts``, so that only one layer at a time is held twice."""
    whole = np.hstack(parts)
    parts.clear()
    return whole


def _space(
    adata: AnnData, params: LayerParams, spliced: sparse.csr_matrix, n_pcs: int, seed: int
) -> np.ndarray:
    if params.embedding is None:
        return moments.expression_space(spliced, n_pcs, seed)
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
