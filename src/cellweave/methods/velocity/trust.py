"""Whether to trust a velocity: checks that need no labels, and the user's transitions.

A root or a time that guided the fit is seen by none of the flows that are tested here.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.cluster import KMeans

from cellweave.data.columns import UNLABELLED
from cellweave.data.record import labels_of, record_of
from cellweave.graph.maps import sample_rows
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.flow import Flow, rough_flow
from cellweave.methods.velocity.graph import VelocityGraph, unit
from cellweave.methods.velocity.guidance import Hints
from cellweave.methods.velocity.layers import COUNTS, MOMENTS, SPACE
from cellweave.methods.velocity.model import VELOVI
from cellweave.methods.velocity.moments import averaging
from cellweave.methods.velocity.sampling import sample_of
from cellweave.methods.velocity.steady_state import steady_state_velocity
from cellweave.methods.velocity.support import Kinetics
from cellweave.methods.velocity.transitions import score_transitions
from cellweave.methods.velocity.verdict import support_of

_CHECKED_CELLS = 5000
_GROUPS = 8
_AROUND = 150
# Boundaries between real types gave half this lead. Beyond it, single cells need show nothing.
_CLEAR_LEAD = 0.25
# A gene counts as dynamic from this permutation score, which is a t statistic.
_DYNAMIC = 3


class Evidence(NamedTuple):
    scores: dict[str, float]
    # A row for each group of cells; and for each gene in each group.
    groups: pd.DataFrame
    permutation: pd.DataFrame
    transitions: pd.DataFrame


def groups_of(cells: AnnData, seed: int) -> np.ndarray:
    """The labels, or where most cells have none, k-means groups."""
    labels, space = labels_of(cells), cells.obsm[SPACE]
    if np.mean(labels != UNLABELLED) > 0.5:
        return labels
    means = KMeans(int(np.clip(len(space) // 200, 1, _GROUPS)), random_state=seed)
    means.fit(space[sample_rows(len(space), seed, _CHECKED_CELLS)])
    return np.char.add("group ", means.predict(space).astype(str))


def gather_evidence(model: VELOVI, cells: AnnData, seed: int) -> Evidence:
    """``cells`` hold the model's results. Large data is judged on a sample."""
    counts = [name for name in COUNTS if name in cells.layers]
    sample = sample_of(cells, seed, _CHECKED_CELLS, [*MOMENTS, "velocity", *counts])
    groups = groups_of(cells, seed)[sample_rows(cells.n_obs, seed, _CHECKED_CELLS)]
    spliced, unspliced = (sample.layers[name] for name in MOMENTS)
    space, hints = sample.obsm[SPACE], Hints.unguided(sample.obs)
    neighbours = find_neighbours(space, cells.uns["neighbors"]["params"]["n_neighbors"] - 1)

    def pooled(genes: np.ndarray | slice) -> tuple[Flow, VelocityGraph]:
        flow = rough_flow(spliced[:, genes], unspliced[:, genes], hints, seed)
        return flow, VelocityGraph.of(
            flow.directions @ flow.loadings, spliced[:, genes], neighbours
        )

    # Flows that share genes share their noise, and agree even where nothing moves.
    halves = np.array_split(np.random.default_rng(seed).permutation(cells.n_vars), 2)
    flows, apart = zip(*map(pooled, halves), strict=True)
    tested = [
        (others, _carried(flow, spliced[:, genes], spliced[:, others]))
        for flow, genes, others in zip(flows, halves, halves[::-1], strict=True)
    ]
    velocities = sample.layers["velocity"], steady_state_velocity(spliced, unspliced)
    fitted, plain = (VelocityGraph.of(velocity, spliced, neighbours) for velocity in velocities)
    unguided = pooled(slice(None))[1] if model.params.is_guided else fitted
    reported, baseline, *fits = (unit(g.arrows(space)) for g in (fitted, plain, unguided, *apart))

    normalised = (v / v.sum(1, keepdims=True).clip(1e-12) for v in map(sample.layers.get, counts))
    layers = list(normalised) or [spliced, unspliced]
    kinetics = Kinetics(layers[0], layers[1], averaging(neighbours), seed)
    leads, permutation = kinetics.leads(tested, groups), _permutation(model, sample, groups)
    scores = {
        "dynamic_genes": (permutation.groupby("gene")["score"].max() > _DYNAMIC).mean(),
        "certainty": cells.obs["directional_cosine_sim_mean"].median(),
        "between_fits": min(_cosines(*pair).mean() for pair in combinations(fits, 2)),
        "lead": leads["lead"].iloc[-1],
        "with_steady_state": _cosines(fits[0], baseline).mean(),
    }
    if counts:  # given moments are smooth already, so that no null can be made from them
        around = find_neighbours(space, min(_AROUND, len(space) // 4))
        scores |= {"departure": kinetics.departure(), "coupling": kinetics.coupling(around)}
        if scores["lead"] < _CLEAR_LEAD:
            scores["own_coupling"] = kinetics.own_coupling
    if model.params.is_guided:
        scores["with_guide"] = _cosines(reported, fits[0]).mean()
    if (share := record_of(cells).get("unspliced_share")) is not None:
        scores["unspliced_share"] = share
    scores = {name: float(score) for name, score in scores.items()}

    agreement = pd.Series(_cosines(reported, fits[1] + fits[2]) / 2).groupby(groups).mean()
    table = leads[:-1].assign(agreement=lambda table: table["group"].map(agreement))
    graphs = {"": fitted, "steady_state_": plain}
    graphs |= {"unguided_": unguided} if model.params.is_guided else {}
    table = table.assign(support=support_of(table, scores))
    return Evidence(scores, table, permutation, score_transitions(sample, graphs))


def _carried(flow: Flow, own: np.ndarray, others: np.ndarray) -> Flow:
    """The same directions, with loadings on other genes."""
    points = (own - own.mean(0)) @ flow.loadings.T
    return Flow(flow.directions, np.linalg.lstsq(points, others - others.mean(0))[0])


def _permutation(model: VELOVI, sample: AnnData, groups: np.ndarray) -> pd.DataFrame:
    moments = VELOVI.setup_preprocessed(sample)
    moments.obs = pd.DataFrame({"group": groups}, moments.obs_names)
    scores = model.get_permutation_scores("group", moments)[0].rename_axis("gene").reset_index()
    return scores.melt("gene", var_name="group", value_name="score").astype({"group": str})


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(1)
