"""One question to a trained model: which cells, genes and draws, and the shape of the answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from torch import Tensor

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.data.large import tables
from cellweave.methods.velocity import posterior
from cellweave.methods.velocity.layers import require_tables
from cellweave.methods.velocity.module import STATES
from cellweave.methods.velocity.moment_table import MomentTable
from cellweave.methods.velocity.posterior import Draws
from cellweave.models.base import Rows
from cellweave.training.device import sharing_cores
from cellweave.training.minibatches import chosen_rows

Genes = Sequence[str] | None
type Table = pd.DataFrame | np.ndarray
_WAITING_CHUNKS = 100


class Summary(NamedTuple):
    velocity: tables.Table
    time: tables.Table
    uncertainty: pd.DataFrame


@dataclass(frozen=True)
class Query:
    table: MomentTable
    generator: torch.Generator
    rows: np.ndarray
    cells: pd.Index
    # The module's number for each gene, which are in the order of the data.
    columns: np.ndarray
    genes: pd.Index
    n_samples: int
    as_mean: bool

    @classmethod
    def about(
        cls,
        adata: AnnData,
        table: MomentTable,
        generator: torch.Generator,
        indices: Rows = None,
        gene_list: Genes = None,
        n_samples: int = 1,
        return_mean: bool = True,
        n_samples_overall: int | None = None,
    ) -> Self:
        if n_samples < 1:
            raise InputError(f"n_samples must be 1 or more, not {n_samples}.")
        n_values = n_samples * len(STATES) * len(table.columns)
        require_memory(4 * n_values, "Drawing for one cell", "Lower n_samples")
        rows = chosen_rows(adata.n_obs, indices)
        if n_samples_overall is not None:
            rows = rows[torch.randint(len(rows), (n_samples_overall,), generator=generator).numpy()]
        columns = np.argsort(table.columns)[np.count_nonzero(table.columns < 0) :]
        genes = adata.var_names[table.columns[columns]]
        if gene_list is not None:
            wanted = pd.Index([gene_list] if isinstance(gene_list, str) else list(gene_list))
            if len(unknown := wanted.difference(genes)) or wanted.empty:
                raise InputError(
                    f"gene_list must hold fitted genes. Not fitted: {listing(unknown)}."
                )
            columns, genes = columns[genes.isin(wanted)], genes[genes.isin(wanted)]
        as_mean = return_mean or n_samples == 1
        return cls(
            table, generator, rows, adata.obs_names[rows], columns, genes, n_samples, as_mean
        )

    @sharing_cores(cpu_count())
    @torch.no_grad()
    def for_each(self, visit: Callable[[Draws], Any], only_dimension: int | None = None) -> None:
        table, rows = self.table, self.rows
        for draws in posterior.draw(table, rows, self.n_samples, self.generator, only_dimension):
            visit(draws)

    def gather(
        self, quantity: Callable[[Draws], Tensor], only_dimension: int | None = None
    ) -> np.ndarray:
        """All cells' values of a ``quantity`` that is already reduced, and ends in genes."""
        result: list[np.ndarray] = []
        draws_axis = () if self.as_mean else (self.n_samples,)

        def store(draws: Draws) -> None:
            values = self.chosen(quantity(draws)).cpu().numpy()
            if not result:
                shape = (*draws_axis, len(self.rows), *values.shape[len(draws_axis) + 1 :])
                cure = "Ask for fewer cells, genes or draws"
                require_memory(values.itemsize * math.prod(shape), "This table", cure)
                result.append(np.empty(shape, values.dtype))
            result[0][(slice(None),) * len(draws_axis) + (draws.places,)] = values

        self.for_each(store, only_dimension)
        return result[0]

    def of(
        self, quantity: Callable[[Draws], Tensor], only_dimension: int | None = None
    ) -> np.ndarray:
        return self.gather(lambda draws: self.reduced(quantity(draws)), only_dimension)

    def uncertainty(self) -> tuple[pd.DataFrame, np.ndarray]:
        # The cosines are held in parts, joined, and as angles.
        n_bytes = 3 * 4 * len(self.cells) * self.n_samples
        require_memory(n_bytes, "Every draw's cosine", "Use summarise")
        parts = []
        self.for_each(lambda draws: parts.append(self.cosines(draws, draws.velocity())))
        cosines = np.concatenate(parts)
        return pd.DataFrame(posterior.directional_statistics(cosines), self.cells), cosines

    def summary(self) -> Summary:
        shape, on_disk = (len(self.cells), len(self.genes)), tables.is_on_disk(self.table.spliced)
        require_tables(0 if on_disk else 2, *shape)
        velocity, time = (tables.new_table(*shape, on_disk=on_disk) for _ in "vt")
        spreads, waiting = [], []

        def store(draws: Draws) -> None:
            sampled = draws.velocity()
            velocity[draws.places] = self.chosen(draws.clipped(sampled.mean(0))).cpu().numpy()
            time[draws.places] = self.chosen(draws.decoded.time().mean(0)).cpu().numpy()
            waiting.append(self.cosines(draws, sampled))
            if len(waiting) == _WAITING_CHUNKS or draws.places.stop == len(velocity):
                spreads.append(pd.DataFrame(posterior.directional_statistics(np.vstack(waiting))))
                waiting.clear()

        self.for_each(store)
        return Summary(velocity, time, pd.concat(spreads).set_axis(self.cells))

    def reduced(self, by_draw: Tensor) -> Tensor:
        return by_draw.mean(0) if self.as_mean else by_draw

    def chosen(self, by_gene: Tensor) -> Tensor:
        is_all = np.array_equal(self.columns, np.arange(by_gene.shape[-1]))
        return by_gene if is_all else by_gene[..., self.columns]

    def cosines(self, draws: Draws, velocities: Tensor) -> np.ndarray:
        return posterior.cosines_with_mean(self.chosen(draws.clipped(velocities))).cpu().numpy()

    def named(self, values: np.ndarray, return_numpy: bool | None) -> Table:
        """Several draws do not fit in a table."""
        if return_numpy or not self.as_mean:
            return values
        return pd.DataFrame(values, self.cells, self.genes, copy=False)
