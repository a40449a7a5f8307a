"""Some of the prepared cells, in memory, for work that does not need them all."""

from collections.abc import Iterable

from anndata import AnnData

from cellweave.data.record import assemble, record_of
from cellweave.graph.maps import sample_rows
from cellweave.methods.velocity.layers import MOMENTS
from cellweave.methods.velocity.moment_table import rows_of


def sample_of(cells: AnnData, seed: int, most: int, layers: Iterable[str] = MOMENTS) -> AnnData:
    """With dense ``layers`` and no graph. They are the cells that ``sample_rows`` chooses."""
    rows = sample_rows(cells.n_obs, seed, most)
    obsm = {name: getattr(values, "iloc", values)[rows] for name, values in cells.obsm.items()}
    sample = assemble(None, cells.obs.iloc[rows], cells.var, obsm, record_of(cells))
    sample.uns = cells.uns | sample.uns
    sample.layers.update({name: rows_of(cells.layers[name], rows) for name in layers})
    return sample
