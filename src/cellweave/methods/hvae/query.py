"""New cells on a trained HVAE: which of their batches it knows, and their embedding."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from cellweave.core.errors import listing
from cellweave.data.columns import ONLY_BATCH
from cellweave.data.gene_matching import AlignedCounts
from cellweave.methods.hvae.mapping import QueryModule, map_batches, misfit
from cellweave.methods.hvae.module import HVAEModule
from cellweave.training.device import seeded
from cellweave.training.loop import Outcome

logger = logging.getLogger(__name__)

_MOST_MISFIT = 0.25
# Missing genes that carry less of the expression than this simply count as zero.
_MOST_MISSING = 0.02
_MOST_ANCHORS = 20_000


@dataclass(frozen=True)
class MappedQuery:
    embedding: np.ndarray
    # What the reference's encoder gives, with the new batches taken for its average one.
    unfitted: np.ndarray
    new_batches: list[str]
    missing_genes: list[str]
    notes: list[str]
    # None if there was no new batch to fit.
    fitting: Outcome | None


def embed_query(
    module: HVAEModule,
    counts: AlignedCounts,
    batches: np.ndarray,
    *,
    genes: pd.Index,
    known: pd.Index,
    markers: np.ndarray,
    anchors: np.ndarray | None,
    steps: int | None,
    seed: int,
) -> MappedQuery:
    matrix, missing = counts.matrix, genes.isin(counts.missing)
    codes, notes = _recognise(module, matrix, batches, known, missing)
    new = codes < 0
    names, new_codes = np.unique(batches[new], return_inverse=True)
    embedding = np.empty((len(batches), module.params.latent_dim), np.float32)
    if not new.all():
        notes.append(f"Taken as batches of the reference: {listing(np.unique(batches[~new]))}.")
        embedding[~new] = module.posterior(matrix[~new], codes[~new]).mean.numpy()
    unfitted, fitting = embedding.copy(), None
    if new.any():
        notes.append(f"Fitted as new batches: {listing(names)}.")
        if anchors is None:
            notes.append("Without the reference's embedding, they mix less well with its cells.")
        else:
            anchors = np.random.default_rng(seed).permutation(anchors)[:_MOST_ANCHORS]
        matrix = matrix[new]
        with seeded(seed, module.device):
            average = QueryModule(module, len(names), len(markers))
        unfitted[new] = average.posterior(matrix, new_codes).mean.numpy()
        embedding[new], fitting = map_batches(
            module,
            matrix,
            new_codes,
            missing=missing,
            markers=markers,
            anchors=anchors,
            steps=steps,
            seed=seed,
        )
    for note in notes:
        logger.info("%s", note)
    return MappedQuery(
        embedding, unfitted, names.tolist(), counts.missing.tolist(), [counts.note, *notes], fitting
    )


def embed_by_condition(
    embed: Callable[..., MappedQuery],
    counts: AlignedCounts,
    batches: np.ndarray,
    anchors: np.ndarray,
    conditions: np.ndarray,
    of_anchors: np.ndarray,
) -> MappedQuery:
    """Each condition's cells meet only the reference's cells of that condition."""
    embedding, unfitted = np.empty((2, len(batches), anchors.shape[1]), np.float32)
    new: list[str] = []
    notes: list[str] = []
    fitting = None
    for condition in np.unique(conditions).tolist():
        own, peers = conditions == condition, anchors[of_anchors == condition]
        part = replace(counts, matrix=counts.matrix[own])
        if len(peers):
            mapped = embed(part, batches[own], anchors=peers)
            embedding[own], fitting = mapped.embedding, mapped.fitting or fitting
            new, notes = new + mapped.new_batches, notes + mapped.notes
        else:
            mapped = embed(part, batches[own], anchors=anchors, steps=1)
            embedding[own] = mapped.unfitted
            notes.append(f"The reference has no condition {condition!r}, so that is not corrected.")
            logger.warning("%s", notes[-1])
        unfitted[own] = mapped.unfitted
    missing = counts.missing.tolist()
    return MappedQuery(embedding, unfitted, new, missing, list(dict.fromkeys(notes)), fitting)


def _recognise(
    module: HVAEModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    known: pd.Index,
    missing: np.ndarray,
) -> tuple[np.ndarray, list[str]]:
    """Each cell's batch among the reference's, or -1 if it needs parameters of its own."""
    codes = np.where(batches == ONLY_BATCH, -1, known.get_indexer(batches)).astype(np.int64)
    expression = module.input_mean.cpu().numpy()
    if expression[missing].sum() > _MOST_MISSING * expression.sum():
        return np.full_like(codes, -1), ["The missing genes are left out of the fit."]
    notes = []
    # Names such as "1" recur between experiments. Without offsets, no batch's totals would fit.
    for code in np.unique(codes[codes >= 0]) if module.params.batch_offsets else ():
        if misfit(module, counts[codes == code], code) > _MOST_MISFIT:
            codes[codes == code] = -1
            notes.append(f"Batch {known[code]!r} is unlike the reference's batch of that name.")
    return codes, notes
