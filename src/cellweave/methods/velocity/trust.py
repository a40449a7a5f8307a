"""Whether to trust a velocity: five checks that need no labels, and the user's transitions."""

import time
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.cluster import KMeans

from cellweave.data.columns import UNLABELLED
from cellweave.data.record import assemble, labels_of, record_of
from cellweave.graph.maps import sample_rows
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.gene_layers import SPACE
from cellweave.methods.velocity.graph import VelocityGraph, unit
from cellweave.methods.velocity.layers import MOMENTS
from cellweave.methods.velocity.model import VELOVI
from cellweave.methods.velocity.moments import averaging
from cellweave.methods.velocity.steady_state import steady_state_velocity
from cellweave.methods.velocity.transitions import score_transitions

_CHECKED_CELLS = 5000
_GROUPS = 8
# A gene counts as dynamic from this permutation score, which is a t statistic.
_DYNAMIC = 3


@dataclass(frozen=True)
class Evidence:
    scores: dict[str, float]
    # Genes by groups of cells.
    permutation: pd.DataFrame
    transitions: pd.DataFrame
    refit_seconds: float


def gather_evidence(model: VELOVI, cells: AnnData, seed: int, device: str) -> Evidence:
    """``cells`` hold the model's results. Large data is judged on a sample."""
    rows = sample_rows(cells.n_obs, seed, _CHECKED_CELLS)
    spliced, unspliced = (cells.layers[name][rows] for name in MOMENTS)
    space = cells.obsm[SPACE][rows]
    neighbours = find_neighbours(space, cells.uns["neighbors"]["params"]["n_neighbors"] - 1)

    sample = _moments(spliced, unspliced, cells.var_names)
    sample.obs["group"] = _groups(labels_of(cells)[rows], space, seed)
    permutation = model.get_permutation_scores("group", sample)[0]

    started, refits, leads = time.perf_counter(), [], []
    # Fits that share genes share their noise, and agree even where nothing moves.
    halves = np.array_split(np.random.default_rng(seed).permutation(cells.n_vars), 2)
    for genes, others in zip(halves, halves[::-1], strict=True):
        half = VELOVI(_moments(spliced[:, genes], unspliced[:, genes]), seed=seed)
        half.train(device=device)
        velocity = np.asarray(half.get_velocity(n_samples=5))
        refits.append(VelocityGraph.of(velocity, spliced[:, genes], neighbours))
        leads.append(_lead(refits[-1], spliced[:, others], unspliced[:, others]))
    seconds = time.perf_counter() - started

    velocities = cells.layers["velocity"][rows], steady_state_velocity(spliced, unspliced)
    graphs = [VelocityGraph.of(velocity, spliced, neighbours) for velocity in velocities] + refits
    reported, baseline, *refitted = (unit(graph.arrows(space)) for graph in graphs)
    scores = {
        "dynamic_genes": float((permutation.max(axis=1) > _DYNAMIC).mean()),
        "certainty": float(cells.obs["directional_cosine_sim_mean"].median()),
        "between_fits": min(_agreement(*pair) for pair in combinations([reported, *refitted], 2)),
        "lead": float(np.mean(np.concatenate(leads))),
        "with_steady_state": _agreement(reported, baseline),
    }
    if (share := record_of(cells).get("unspliced_share")) is not None:
        scores["unspliced_share"] = float(share)
    return Evidence(scores, permutation, score_transitions(cells, rows, *graphs[:2]), seconds)


def _moments(spliced: np.ndarray, unspliced: np.ndarray, genes: pd.Index | None = None) -> AnnData:
    obs, var = (pd.DataFrame(index=np.arange(n).astype(str)) for n in spliced.shape)
    adata = assemble(None, obs, var if genes is None else var.set_axis(genes), {}, {})
    adata.layers.update(zip(MOMENTS, (spliced, unspliced), strict=True))
    VELOVI.setup_anndata(adata)
    return adata


def _groups(labels: np.ndarray, space: np.ndarray, seed: int) -> np.ndarray:
    if np.mean(labels != UNLABELLED) > 0.5:
        return labels
    n_groups = int(np.clip(len(space) // 200, 1, _GROUPS))
    return np.char.add("group ", KMeans(n_groups, random_state=seed).fit_predict(space).astype(str))


def _lead(graph: VelocityGraph, spliced: np.ndarray, unspliced: np.ndarray) -> np.ndarray:
    """Each gene's correlation of unspliced with the coming change in spliced, at a given level.

    In a steady state, unspliced says nothing that spliced does not, wherever the arrows point.
    """
    level = unit((spliced - spliced.mean(0)).T)

    def beyond_level(values: np.ndarray) -> np.ndarray:
        centred = (values - values.mean(0)).T
        return unit(centred - (centred * level).sum(1, keepdims=True) * level)

    change = averaging(graph.neighbours) @ graph.change(spliced)
    return (beyond_level(unspliced) * beyond_level(change)).sum(1)


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    return float((first * second).sum(1).mean())
