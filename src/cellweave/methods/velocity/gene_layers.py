"""A file's spliced and unspliced values by gene, and the cells that their moments make."""

import logging
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.count_checks import cell_totals
from cellweave.data.genes import cells_per_gene, gene_names
from cellweave.data.record import assemble, record_of
from cellweave.graph.clusters import scanpy_graph
from cellweave.graph.neighbours import Neighbours
from cellweave.methods.velocity import moments
from cellweave.methods.velocity.layers import (
    COUNTS,
    MIN_CELLS,
    MOMENTS,
    read_layer,
)
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.moments import Scale
from cellweave.training.minibatches import chunks

logger = logging.getLogger(__name__)

SPACE = "X_smoothing"
_CHUNK_GENES = 128
SCALES = [f"{layer}_{part}" for layer in MOMENTS for part in Scale._fields]


class GeneLayers:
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
        return SCALES[0] in self._var or np.allclose(tops[tops > 0], 1, atol=1e-3)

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
        record = record_of(adata).copy()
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
        cells.obsp, cells.uns["neighbors"] = scanpy_graph(neighbours)
        cells.uns["neighbors"]["params"] |= {"n_neighbors": k, "use_rep": SPACE}
        return cells
