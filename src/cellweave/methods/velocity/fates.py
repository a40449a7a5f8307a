"""Start and end states and fate probabilities, from CellRank; and the genes that go with a fate."""

import logging
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from cellweave.data.columns import rows_by_group
from cellweave.data.gene_identity import gene_symbols
from cellweave.graph.clusters import scanpy_graph
from cellweave.graph.maps import among_fitted, leaders, sample_rows
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.graph import SHARPNESS, VelocityGraph, unit
from cellweave.methods.velocity.layers import SPACE
from cellweave.methods.velocity.sampling import sample_of

# CellRank's names. The columns of the probabilities follow the end states' categories.
STARTS, ENDS, PROBABILITIES = "init_states_fwd", "term_states_fwd", "lineages_fwd"
# Without PETSc, CellRank's time grows with the cube of the cells.
_CELLS = 1500
_FEWEST_CELLS, _MOVING_SHARE = 40, 0.1
_NEIGHBOURS = 15
_VELOCITY_WEIGHT = 0.8
_MOST_STATES = 12
# The chance of staying for a step, from which a state is an end.
_STABLE = 0.96
# A start lies within this first share of the cells, by latent time.
_EARLY = 0.25
_DRIVER_CELLS = 5000


class NoFatesError(Exception):
    """Its message says why, for the report."""


def find_fates(
    cells: AnnData, groups: np.ndarray, is_moving: np.ndarray, seed: int
) -> tuple[dict[str, Any], np.ndarray]:
    """Columns for ``obs``, and cells by end states. States are named after ``groups``.

    Each connected lineage has its own. Cells outside any that ``is_moving`` have no fate.
    """
    rows = sample_rows(cells.n_obs, seed, _CELLS)
    sample = sample_of(cells, seed, _CELLS, ["Ms", "velocity"])
    space, time = sample.obsm[SPACE], sample.obs["latent_time"].to_numpy()
    near = find_neighbours(space, _NEIGHBOURS)
    parts = connected_components(near.links(), directed=False)[1]
    names, chances = np.full((2, cells.n_obs), None), {}
    refusal = NoFatesError("No lineage has enough cells with a direction for fates.")
    for own in rows_by_group(parts):
        if len(own) < _FEWEST_CELLS or is_moving[rows[own]].mean() < _MOVING_SHARE:
            continue
        layers = (sample.layers[name][own] for name in ("velocity", "Ms"))
        graph = VelocityGraph.of(
            next(layers), next(layers), find_neighbours(space[own], _NEIGHBOURS)
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                starts, ends, probabilities = _from_cellrank(graph, groups[rows[own]], time[own])
        except NoFatesError as reason:
            refusal = reason
            continue
        free = {
            name: f"{name} ({parts[own[0]] + 1})" for name in ends.cat.categories if name in chances
        }
        ends = ends.cat.rename_categories(free)
        names[:, rows[own]] = starts.to_numpy(object), ends.to_numpy(object)
        for name, values in zip(ends.cat.categories, probabilities.T, strict=True):
            chances[name] = np.zeros(len(rows), np.float32)
            chances[name][own] = values
    if not chances:
        raise refusal
    followed = leaders(among_fitted(cells.obsm[SPACE], rows, near), rows)
    columns = {STARTS: pd.Categorical(names[0]), ENDS: pd.Categorical(names[1], list(chances))}
    return columns, np.column_stack(list(chances.values()))[followed].mean(1)


def drivers_of(cells: AnnData, seed: int) -> pd.DataFrame:
    """Within its lineage, each gene's correlation with a fate; with time, if there is no other."""
    if ENDS not in cells.obs or PROBABILITIES not in cells.obsm:
        return pd.DataFrame()
    sample = sample_of(cells, seed, _DRIVER_CELLS, ["Ms"])
    chances, time = sample.obsm[PROBABILITIES], sample.obs["latent_time"].to_numpy()
    genes = pd.DataFrame({"gene": cells.var_names, "symbol": gene_symbols(cells.var).to_numpy()})
    tables = []
    for fate, own in zip(cells.obs[ENDS].cat.categories, chances.T, strict=True):
        rivals = own @ chances > 0
        rows = chances[:, rivals].sum(1) > 0.5
        levels, target = sample.layers["Ms"][rows], (own if rivals.sum() > 1 else time)[rows]
        correlation = unit((levels - levels.mean(0)).T) @ unit(target - target.mean())
        tables.append(genes.assign(fate=fate, correlation=correlation))
    table = pd.concat(tables)[["fate", "gene", "symbol", "correlation"]]
    return table.sort_values(["fate", "correlation"], ascending=[True, False], ignore_index=True)


def _from_cellrank(
    graph: VelocityGraph, groups: np.ndarray, time: np.ndarray
) -> tuple[pd.Series, pd.Series, np.ndarray]:
    if graph.is_cycle():
        raise NoFatesError("The arrows form a cycle, which has no start or end.")
    try:
        import cellrank
    except ImportError:
        raise NoFatesError("Fates need CellRank: install cellweave[fates].") from None
    logging.getLogger("cellrank").setLevel(logging.ERROR)

    obs = pd.DataFrame({"group": pd.Categorical(groups)}).rename(index=str)
    adata = AnnData(np.zeros((len(obs), 1)), obs)
    adata.obsp, adata.uns["neighbors"] = scanpy_graph(graph.neighbours)
    steps = graph.neighbours.matrix(softmax(SHARPNESS * graph.cosines.astype(np.float64), axis=1))
    along = cellrank.kernels.PrecomputedKernel(steps, adata)
    around = cellrank.kernels.ConnectivityKernel(adata).compute_transition_matrix()
    chain = cellrank.estimators.GPCCA(_VELOCITY_WEIGHT * along + (1 - _VELOCITY_WEIGHT) * around)
    try:
        chain.compute_schur(_MOST_STATES + 2, method="brandts")
        n_slow = np.count_nonzero(chain.eigendecomposition["D"].real > _STABLE)
        # One more state is the start. CellRank refuses numbers that would leave a state empty.
        for n_states in range(n_slow + 1, _MOST_STATES + 1):
            with suppress(ValueError):
                size = int(np.clip(len(groups) // 20, 6, 30))
                chain.compute_macrostates(n_states, n_cells=size, cluster_key="group")
                states = chain.macrostates
                ages = pd.Series(time, states.index).groupby(states).mean().sort_values()
                # All states so far may be ends, and the earliest of those is no start.
                if ages.iloc[0] <= np.quantile(time, _EARLY):
                    break
        else:
            raise NoFatesError("CellRank found no clear set of states.")
        order = ages.index
        ends = sorted(name for name in order[1:] if chain.coarse_T.loc[name, name] >= _STABLE)
        if not ends:
            raise NoFatesError("CellRank found no state in which the cells stay.")
        chain.set_terminal_states(ends)
        chain.compute_fate_probabilities(solver="direct", use_petsc=False, show_progress_bar=False)
    except (ValueError, RuntimeError) as error:
        raise NoFatesError("CellRank could not solve for the fates.") from error
    probabilities = np.asarray(chain.fate_probabilities[ends])
    return states.cat.set_categories([order[0]]), states.cat.set_categories(ends), probabilities
