"""A model's results, stored on its cells under the names that scVelo and CellRank read."""

import numpy as np
from anndata import AnnData
from scipy.sparse.csgraph import connected_components

from cellweave.core.errors import InputError, listing
from cellweave.data.record import free_names, notes_of, record_of, with_results
from cellweave.graph.maps import (
    GRAPH_NEIGHBOURS,
    among_fitted,
    extended_map,
    leaders,
    sample_rows,
    umap_map,
)
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.graph import VelocityGraph, stored_neighbours
from cellweave.methods.velocity.layers import SPACE
from cellweave.methods.velocity.model import VELOVI
from cellweave.methods.velocity.moment_table import dense
from cellweave.methods.velocity.params import ResultParams

EMBEDDING = "X_velovi"
_USUAL_MAPS = ("X_umap", "X_tsne")
_MAPPED_CELLS = 10_000
_LIKELIHOOD_CELLS = 2000


def map_key(cells: AnnData, basis: str | None) -> str | None:
    """The entry of ``obsm`` that arrows are shown on, if the cells have one."""
    maps = _maps(cells)
    wanted = _USUAL_MAPS if basis is None else (basis, f"X_{basis}")
    found = (key for name in wanted for key in maps if key.lower() == name.lower())
    key = next(found, None)
    if key is None and basis is not None:
        raise InputError(
            f"The cells have no map {basis!r} with two finite numbers for each cell. Set basis to "
            f"one of {listing(maps)}, or leave it out."
        )
    return key


def annotated(model: VELOVI, cells: AnnData, params: ResultParams, seed: int) -> AnnData:
    """Prepared ``cells`` with their velocities, times, uncertainties, graph and arrows."""
    summary = model.summarise(cells, params.n_samples)
    neighbours = stored_neighbours(cells.obsp["distances"])
    graph = VelocityGraph.of(summary.velocity, cells.layers["Ms"], neighbours)

    obs = {name: column.to_numpy() for name, column in summary.uncertainty.items()}
    obsm = {EMBEDDING: model.get_latent_representation(cells)}
    shown = map_key(cells, params.basis)
    notes = notes_of(cells)
    if shown is None:
        shown = "X_umap"
        notes.append("The map is a new UMAP: the input has no X_umap or X_tsne of every cell.")
        space, fitted = cells.obsm[SPACE], sample_rows(cells.n_obs, seed, _MAPPED_CELLS)
        near = find_neighbours(space[fitted], GRAPH_NEIGHBOURS)
        followed = leaders(among_fitted(space, fitted, near), fitted)
        obsm[shown] = dense(extended_map(umap_map(space[fitted], seed, near), followed))
    layouts = {key: dense(cells.obsm[key]) for key in _maps(cells)} | obsm
    for key, layout in layouts.items():
        if key == shown or (key.startswith("X_") and layout.shape[1] == 2):
            obsm[f"velocity_{key.removeprefix('X_')}"] = graph.arrows(layout)

    time = graph.time()
    # Every connected group starts at 0, also one at rest. The root is that of the longest.
    parts = connected_components(cells.obsp["distances"], directed=False)[1]
    age = np.where(is_longest := parts == parts[time.argmax()], time, np.inf)
    is_root = age <= np.quantile(time[is_longest], 0.01)
    obs |= {"latent_time": time, "root_cells": is_root.astype(np.float32)}
    result = with_results(cells, obs, obsm)
    result.layers.update({**cells.layers, "velocity": summary.velocity, "fit_t": summary.time})
    result.obsp.update(cells.obsp)
    # scVelo would draw an earlier fit's offsets and ratios together with these rates.
    earlier = result.var.filter(regex=r"^(fit|velocity)_").columns
    rates = model.get_kinetics().loc[cells.var_names].add_prefix("fit_")
    sample = sample_rows(cells.n_obs, seed, _LIKELIHOOD_CELLS)
    # As scVelo's, it is the geometric mean over cells, for one layer.
    rates["fit_likelihood"] = np.exp(model.get_gene_likelihood(cells, sample).mean(0) / 2)
    result.var = result.var.rename(columns=free_names(earlier, result.var)).assign(
        **rates.rename(columns={"fit_switch_time": "fit_t_"}), fit_scaling=1.0, velocity_genes=True
    )
    result.uns = cells.uns | result.uns
    record_of(result)["notes"] = notes
    result.uns["root_cells"] = int(age.argmin())
    result.uns["velocity_params"] = {"mode": "velovi", "map": shown}
    for name, sign in [("velocity_graph", 1), ("velocity_graph_neg", -1)]:
        result.uns[name] = neighbours.matrix(graph.cosines * (sign * graph.cosines > 0))
        result.uns[name].eliminate_zeros()
    return result


def _maps(cells: AnnData) -> list[str]:
    return [
        key
        for key, values in cells.obsm.items()
        if values.ndim == 2
        and values.shape[1] in (2, 3)
        and np.asarray(values).dtype.kind in "fiu"
        and np.isfinite(np.asarray(values)).all()
    ]
