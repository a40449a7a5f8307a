"""Start and end states and fate probabilities, from CellRank; and the genes that go with a fate."""

import logging
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import softmax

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
_NEIGHBOURS = 15
_VELOCITY_WEIGHT = 0.8
_MOST_STATES = 12
# The chance of staying for a step, from which a state is an end.
_STABLE = 0.96
_DRIVER_CELLS = 5000


class NoFatesError(Exception):
    """Its message says why, for the report."""


def find_fates(cells: AnnData, groups: np.ndarray, seed: int) -> tuple[dict[str, Any], np.ndarray]:
    """Columns for ``obs``, and cells by end states. States are named after ``groups``."""
    rows = sample_rows(cells.n_obs, seed, _CELLS)
    sample = sample_of(cells, seed, _CELLS, ["Ms", "velocity"])
    near = find_neighbours(sample.obsm[SPACE], _NEIGHBOURS)
    graph = VelocityGraph.of(sample.layers["velocity"], sample.layers["Ms"], near)
    time = sample.obs["latent_time"].to_numpy()
    with warnings.catch_warnings(action="ignore"):
        starts, ends, probabilities = _from_cellrank(graph, groups[rows], time)
    columns = {}
    for name, states in [(STARTS, starts), (ENDS, ends)]:
        codes = np.full(cells.n_obs, -1)
        codes[rows] = states.cat.codes
        columns[name] = pd.Categorical.from_codes(codes, states.cat.categories)
    followed = leaders(among_fitted(cells.obsm[SPACE], rows, near), rows)
    return columns, probabilities[followed].mean(1).astype(np.float32)


def drivers_of(cells: AnnData, seed: int) -> pd.DataFrame:
    """Each gene's correlation with each fate's probability; with time, if there is one fate."""
    if ENDS not in cells.obs or PROBABILITIES not in cells.obsm:
        return pd.DataFrame()
    sample = sample_of(cells, seed, _DRIVER_CELLS, ["Ms"])
    fates, levels = cells.obs[ENDS].cat.categories, sample.layers["Ms"]
    targets = (
        sample.obsm[PROBABILITIES] if len(fates) > 1 else sample.obs[["latent_time"]].to_numpy()
    )
    correlations = unit((levels - levels.mean(0)).T) @ unit((targets - targets.mean(0)).T).T
    genes = pd.DataFrame({"gene": cells.var_names, "symbol": gene_symbols(cells.var).to_numpy()})
    tables = (
        genes.assign(fate=fate, correlation=c)
        for fate, c in zip(fates, correlations.T, strict=True)
    )
    table = pd.concat(tables)[["fate", "gene", "symbol", "correlation"]]
    return table.sort_values(["fate", "correlation"], ascending=[True, False], ignore_index=True)


def _from_cellrank(
    graph: VelocityGraph, groups: np.ndarray, time: np.ndarray
) -> tuple[pd.Series, pd.Series, np.ndarray]:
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
                break
        else:
            raise NoFatesError("CellRank found no clear set of states.")
        states = chain.macrostates
        order = pd.Series(time, states.index).groupby(states).mean().sort_values().index
        ends = sorted(name for name in order[1:] if chain.coarse_T.loc[name, name] >= _STABLE)
        if not ends:
            raise NoFatesError("CellRank found no state in which the cells stay, as on a cycle.")
        chain.set_terminal_states(ends)
        chain.compute_fate_probabilities(solver="direct", use_petsc=False, show_progress_bar=False)
    except (ValueError, RuntimeError) as error:
        raise NoFatesError(f"CellRank found no fates: {error}") from None
    probabilities = np.asarray(chain.fate_probabilities[ends])
    return states.cat.set_categories([order[0]]), states.cat.set_categories(ends), probabilities
