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
from cellweave.data.large.streamed import blocks_of, columns_of
from cellweave.data.large.tables import Table
from cellweave.data.record import assemble, record_of
from cellweave.graph.clusters import scanpy_graph
from cellweave.graph.neighbours import Neighbours
from cellweave.methods.velocity import moments
from cellweave.methods.velocity.guidance import DIVERSITY, gene_diversity
from cellweave.methods.velocity.layers import (
    COUNTS,
    MIN_CELLS,
    MOMENTS,
    SPACE,
    read_layer,
)
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.moments import Scale
from cellweave.training.minibatches import chunks

logger = logging.getLogger(__name__)

_CHUNK_GENES = 128
_CHUNK_VALUES = 2**23
# Of a layer, in one pass over its counts.
_READ_VALUES = 2**27
_CHUNK_CELLS = 10_000
SCALES = [f"{layer}_{part}" for layer in MOMENTS for part in Scale._fields]


class GeneLayers:
    """A file's counts, its moments, or both, by distinct gene."""

    def __init__(
        self, adata: AnnData, names: dict[str, str], var: pd.DataFrame | None = None
    ) -> None:
        if adata.n_obs < MIN_CELLS:
            raise InputError(f"Velocity needs {MIN_CELLS} cells or more, not {adata.n_obs}.")
        self._adata, self._var = adata, adata.var if var is None else var
        self.n_cells, self.genes = adata.n_obs, gene_names(self._var).dropna()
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
        tops = np.max([dense(block.max(0)) for block in blocks_of(self._moments[0])], axis=0)
        return SCALES[0] in self._var or np.allclose(tops[tops > 0], 1, atol=1e-3)

    def depths(self) -> pd.DataFrame:
        """Each detected gene's part in a typical cell's total."""
        parts, layers = {}, self._moments or self.counts
        for name, layer, totals in zip(COUNTS, layers, self._totals, strict=True):
            typical = totals.mean() if self._moments else np.median(totals[totals > 0])
            parts[name] = (
                sum(cell_totals(block.T) for block in blocks_of(layer)) / totals.sum() * typical
            )
        return pd.DataFrame(parts, self.genes)[sum(map(cells_per_gene, layers)) > 0]

    def values(
        self, layer: int, rows: np.ndarray, columns: np.ndarray, depth: pd.Series
    ) -> Iterator[sparse.csr_matrix]:
        """Blocks of spliced (0) or unspliced (1) at ``depth``: given moments, or counts."""
        matrix, totals = (self._moments or self.counts)[layer], self._totals[layer]
        totals = np.full_like(totals, totals.mean()) if self._moments else totals
        for part in chunks(rows, _CHUNK_CELLS):
            block = matrix[part][:, columns]
            yield (
                block
                if self.is_scaled
                else moments.normalised(block, totals[part], depth[COUNTS[layer]])
            )

    def in_gene_chunks(
        self, columns: np.ndarray, depth: pd.Series, neighbours: Neighbours
    ) -> Iterator[list[np.ndarray]]:
        """Both layers' dense moments, a few genes at a time."""
        average = None if self._moments else moments.averaging(neighbours)
        rows = np.arange(self.n_cells)
        width = int(np.clip(_CHUNK_VALUES // len(rows), 1, _CHUNK_GENES))
        for many in chunks(columns, max(1, _READ_VALUES // len(rows))):
            held = [
                sparse.vstack([b.tocsc() for b in self.values(n, rows, many, depth)], "csc")
                for n in (0, 1)
            ]
            for start in range(0, len(many), width):
                pair = [layer[:, start : start + width].toarray("C") for layer in held]
                yield pair if average is None else [average @ values for values in pair]

    def assemble(
        self,
        columns: np.ndarray,
        scales: pd.DataFrame,
        scaled: list[Table],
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
            spliced, unspliced = (cell_totals(counts).sum() for counts in self.counts)
            record["unspliced_share"] = unspliced / (spliced + unspliced)
            notes.append(f"{record['unspliced_share']:.0%} of the counts are unspliced.")
        record["notes"] = [*record.get("notes", []), *notes]
        var = self._var[~self._var.index.duplicated()].loc[scales.index].assign(**scales)
        counts = [columns_of(layer, columns) for layer in self.counts]
        x = counts[0] if counts else scaled[0]
        cells = assemble(x, adata.obs, var, {**adata.obsm, SPACE: space}, record)
        cells.layers.update(
            [*zip(MOMENTS, scaled, strict=True), *zip(COUNTS, counts, strict=False)]
        )
        if self.counts:
            detected = self.counts[0].getnnz(axis=1)
            cells.obs[DIVERSITY] = gene_diversity(detected, cell_totals(self.counts[0]))
        if "transitions" in adata.uns:
            cells.uns["transitions"] = adata.uns["transitions"]
        cells.obsp, cells.uns["neighbors"] = scanpy_graph(neighbours)
        cells.uns["neighbors"]["params"] |= {"n_neighbors": k, "use_rep": SPACE}
        return cells
