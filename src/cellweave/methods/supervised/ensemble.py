"""The network's and the linear heads' votes together, and the file's own clusters' novelty."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import log_softmax
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from cellweave.data.count_checks import cell_totals
from cellweave.data.large.streamed import Matrix, columns_of
from cellweave.graph.leiden import leiden
from cellweave.graph.maps import among_fitted, sample_rows
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.supervised.heads import Heads
from cellweave.methods.supervised.inference import Inference, infer
from cellweave.methods.supervised.module import SimCLRModule
from cellweave.methods.supervised.novelty import Clusters, clues_of, log_odds
from cellweave.training.minibatches import chunks

_CLUSTERED_CELLS = 10_000
_COMPONENTS, _NEIGHBOURS, _RESOLUTION = 20, 10, 1.5
# Fewer cells than this have no neighbours to learn from, and are unknown from this oddness.
_FEWEST_CELLS, _ODD_ALONE = 10, 1
# So that its neighbours can never overrule a cell that is sure.
_DISSENT = 0.1
# A cell that is odder than its cluster by more than this is judged for itself.
_ODDER, _ODDS_PER_UNIT = 2, 2
_CHUNK_CELLS = 4096


class Combined(NamedTuple):
    logits: np.ndarray
    # The log odds that a cell is of a new type.
    novelty: np.ndarray
    clusters: np.ndarray
    clues: pd.DataFrame


def attach(module: SimCLRModule, heads: Heads) -> None:
    module.hold_heads({name: torch.tensor(values) for name, values in heads._asdict().items()})


def for_network(
    genes: np.ndarray, counts: Matrix, batches: np.ndarray, known: np.ndarray, missing: np.ndarray
) -> tuple[Any, ...]:
    return columns_of(counts, genes), batches, known, missing[genes]


def infer_together(
    module: SimCLRModule,
    genes: np.ndarray,
    counts: Matrix,
    batches: np.ndarray,
    known: np.ndarray,
    missing: np.ndarray,
) -> Inference:
    network = infer(module, *for_network(genes, counts, batches, known, missing))
    if not module.params.linear_heads:
        return network
    heads = Heads(**{name: values.cpu().numpy() for name, values in module.heads.named_buffers()})
    combined = combine(heads, network, counts, batches, missing)
    return network._replace(logits=combined.logits, novelty=combined.novelty)


def combine(
    heads: Heads, network: Inference, counts: Matrix, batches: np.ndarray, missing: np.ndarray
) -> Combined:
    """``network.novelty`` is each cell's own, not pooled with its neighbours'.

    The heads take no batch offset, which in a file of one type would move it onto its first guess.
    """
    heads, n_cells = heads.without(missing), counts.shape[0]
    sample = sample_rows(n_cells, 0, _CLUSTERED_CELLS)
    shares, expression = heads.read(counts[sample], missing)
    centre = expression.mean(0)
    axes = randomized_svd(expression - centre, min(_COMPONENTS, *expression.shape), random_state=0)[
        2
    ]

    votes, points = [], []
    for rows in chunks(np.arange(n_cells), _CHUNK_CELLS):
        values = heads.read(counts[rows], missing)[1]
        votes.append(heads.votes(values))
        points.append(normalize((values - centre) @ axes.T))
    logits = log_softmax((np.vstack(votes) + log_softmax(network.logits, 1)) / 3, 1)
    probabilities = np.exp(logits[sample])

    if n_cells < _FEWEST_CELLS:
        novelty = _ODDS_PER_UNIT * (network.novelty - _ODD_ALONE)
        return Combined(logits.astype(np.float32), novelty, np.arange(n_cells), pd.DataFrame())

    space = np.vstack(points)
    own = find_neighbours(space[sample], min(_NEIGHBOURS, n_cells // 5))
    links = own.links()
    found = leiden(links + links.T, resolution=_RESOLUTION, flavor="igraph", n_iterations=2, seed=0)
    near = among_fitted(space, sample, own).indices
    clusters = found[near[:, 0]]
    clusters[sample] = found
    logits += np.log(sum(probabilities[column] for column in near.T) / near.shape[1] + _DISSENT)

    sizes = np.bincount(clusters[sample])
    mean = sparse.csr_matrix(
        (1 / sizes[clusters[sample]], (clusters[sample], np.arange(len(sample))))
    )
    means = [
        mean @ values for values in (probabilities, network.novelty[sample], shares, expression)
    ]
    variance = mean @ np.square(expression) - np.square(means[-1])
    mixes = mean @ (batches[sample, None] == np.unique(batches[sample]))
    molecules = sizes * np.median(cell_totals(counts[sample]))
    clues = clues_of(Clusters(sizes, molecules, *means, variance, mixes), heads)  # type: ignore[call-arg]
    alone = (network.novelty - means[1][clusters] - _ODDER).clip(0)
    novelty = log_odds(clues)[clusters] + _ODDS_PER_UNIT * alone
    return Combined(logits.astype(np.float32), novelty.astype(np.float32), clusters, clues)
