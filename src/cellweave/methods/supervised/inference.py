"""Applying a trained encoder: offsets for new batches, logits, and how novel each cell is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from cellweave.methods.supervised.module import SimCLRModule
from cellweave.training.device import seeded
from cellweave.training.minibatches import chunks, stratified_sample

_CHUNK_VALUES = 4_000_000
_DESCRIBED_CELLS = 20_000
_LEAST_DRAWS = 100
# An offset is halved for a batch of this many cells, whose average says little.
_OFFSET_PRIOR_CELLS = 20
# A batch has changed since training if its offset is this share of a cell's squared residual.
_CHANGED = 0.05
_NEIGHBOURS = 10
_COMPONENTS = 20
_BLOCK_CELLS, _BLOCK_VALUES = 10_000, 50_000_000


class Inference(NamedTuple):
    embedding: np.ndarray
    logits: np.ndarray
    # How far the best logit is below its class's usual one, in standard deviations.
    novelty: np.ndarray
    # Which of the batches were given an offset.
    adjusted: np.ndarray


def in_chunks(
    module: SimCLRModule, counts: sparse.csr_matrix, missing: Tensor | None = None
) -> Iterator[tuple[np.ndarray, Tensor]]:
    for cells in chunks(
        np.arange(counts.shape[0]), min(4096, _CHUNK_VALUES // counts.shape[1] + 1)
    ):
        yield cells, module.inputs(counts[cells], missing)


@torch.no_grad()
def describe_training_cells(
    module: SimCLRModule,
    counts: sparse.csr_matrix,
    classes: np.ndarray,
    batches: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Record each class's average input, each batch's residual, and each class's usual logit."""
    n_classes, device = len(module.centroids), module.device
    members = one_hot(torch.from_numpy(classes).to(device), n_classes)
    sums = sum(members[cells].T.float() @ x for cells, x in in_chunks(module, counts))
    module.centroids.copy_(sums / members.sum(0)[:, None])
    residuals, variance = _mean_residuals(
        module, counts, batches, len(module.batch_residuals), None
    )
    module.batch_residuals.copy_(residuals)
    module.residual_variance.copy_(variance)

    # Clean training cells score higher than new cells will, so the training noise stays on.
    sample = stratified_sample(classes, min(1, _DESCRIBED_CELLS / len(classes)), _LEAST_DRAWS, rng)
    sample = np.repeat(sample, -(-_LEAST_DRAWS // np.bincount(classes[sample]))[classes[sample]])
    sample = rng.permutation(sample)
    module.train()
    chunked = in_chunks(module, counts[sample])
    logits = torch.cat([module.classifier(module.embed(x)) for _, x in chunked])
    module.eval()
    weights = normalize(members[sample].float(), p=1, dim=0)
    module.logit_mean.copy_((weights * logits).sum(0))
    variance = (weights * (logits - module.logit_mean).square()).sum(0)
    module.logit_scale.copy_((variance + 0.1 * variance.mean() + 1e-8).sqrt())


@torch.no_grad()
def infer(
    module: SimCLRModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    known: np.ndarray,
    missing: np.ndarray,
) -> Inference:
    """``known`` gives each code in ``batches`` its code in training, or -1."""
    absent = _absent(module, missing)
    offsets, adjusted = _offsets(module, counts, batches, known, absent)
    usual, spread = _usual_logits(module, absent)
    embeddings, logits, novelty = [], [], []
    for cells, x in in_chunks(module, counts, absent):
        # Novelty ignores the offset, which could move a batch of one new type onto a known one.
        embedding = module.embed(x)
        highest, nearest = module.classifier(embedding).max(1)
        novelty.append((usual[nearest] - highest) / spread[nearest])
        if adjusted[batches[cells]].any():
            embedding = module.embed(x - offsets[batches[cells]])
        embeddings.append(embedding.cpu())
        logits.append(module.classifier(embedding).cpu())
    pooled = torch.cat(novelty).cpu().numpy()
    if not module.params.linear_heads:  # which judge whole clusters instead
        pooled = _pool_with_neighbours(module, counts, absent, torch.cat(novelty))
    return Inference(torch.cat(embeddings).numpy(), torch.cat(logits).numpy(), pooled, adjusted)


@torch.no_grad()
def embed(
    module: SimCLRModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    known: np.ndarray,
    missing: np.ndarray,
) -> np.ndarray:
    """The embedding of ``infer``, without the search for neighbours that novelty needs."""
    absent = _absent(module, missing)
    offsets, _ = _offsets(module, counts, batches, known, absent)
    chunked = in_chunks(module, counts, absent)
    return torch.cat([module.embed(x - offsets[batches[c]]).cpu() for c, x in chunked]).numpy()


def _absent(module: SimCLRModule, missing: np.ndarray) -> Tensor | None:
    return torch.from_numpy(missing).to(module.device) if missing.any() else None


def _usual_logits(module: SimCLRModule, absent: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each class's mean logit and its spread, moved as the missing genes move simulated cells'."""
    if absent is None:
        return module.logit_mean, module.logit_scale
    with seeded(0, torch.device("cpu")):
        noise = torch.randn(_LEAST_DRAWS, len(absent)).to(module.device)
    noise *= (module.residual_variance / len(absent)).sqrt()
    changes = []
    for number, centroid in enumerate(module.centroids):
        cells = torch.stack([centroid + noise, (centroid + noise).masked_fill(absent, 0)])
        whole, masked = module.classifier(module.embed(cells))[..., number]
        changes.append(torch.stack([(masked - whole).mean(), masked.var() - whole.var()]))
    shift, variance = torch.stack(changes).T
    return module.logit_mean + shift, (module.logit_scale.square() + variance.clamp(min=0)).sqrt()


def _mean_residuals(
    module: SimCLRModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    n_batches: int,
    absent: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Each batch's mean difference from its cells' predicted types, and a cell's mean square.

    Unlike a batch's plain mean, this does not depend on which types it holds.
    """
    sums = module.centroids.new_zeros(n_batches, counts.shape[1])
    squares = sums.new_zeros(())
    for cells, x in in_chunks(module, counts, absent):
        residuals = x - module.classifier(module.embed(x)).softmax(1) @ module.centroids
        residuals = residuals if absent is None else residuals.masked_fill_(absent, 0)
        sums.index_add_(0, torch.from_numpy(batches[cells]).to(module.device), residuals)
        squares += residuals.square().sum()
    sizes = torch.from_numpy(np.bincount(batches, minlength=n_batches)).to(module.device)
    return sums / sizes.clamp(min=1)[:, None], squares / len(batches)


def _offsets(
    module: SimCLRModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    known: np.ndarray,
    absent: Tensor | None,
) -> tuple[Tensor, np.ndarray]:
    """An offset for each batch that is new, or that only shares its name with a trained one."""
    residuals, _ = _mean_residuals(module, counts, batches, len(known), absent)
    sizes = np.bincount(batches, minlength=len(known))
    change = (residuals - module.batch_residuals[known]).square().sum(1).cpu().numpy()
    noise = (_CHANGED + 4 / sizes) * module.residual_variance.item()
    adjusted = (known < 0) | (change > noise)
    strength = torch.from_numpy(adjusted * sizes / (sizes + _OFFSET_PRIOR_CELLS)).float()
    return residuals * strength.to(module.device)[:, None], adjusted


def _pool_with_neighbours(
    module: SimCLRModule, counts: sparse.csr_matrix, absent: Tensor | None, novelty: Tensor
) -> np.ndarray:
    """Average over similar cells of the same file: a new type is odd together, and noise is not."""
    pooled, novelty = novelty.cpu().clone(), novelty.cpu()
    order = np.random.default_rng(0).permutation(len(novelty))
    for cells in map(np.sort, chunks(order, min(_BLOCK_CELLS, _BLOCK_VALUES // counts.shape[1]))):
        k = min(_NEIGHBOURS, len(cells) // 20)
        if not k:
            continue
        x = module.inputs(counts[cells], absent).cpu()
        x -= x.mean(0)
        with seeded(0, x.device):
            axes = torch.svd_lowrank(x, min(_COMPONENTS, *x.shape), niter=4)[2]
        points = normalize(x @ axes)
        nearest = torch.cat([(part @ points.T).topk(k + 1).indices for part in points.split(512)])
        pooled[cells] = novelty[cells][nearest].mean(1)
    # A lone cell that is very odd must not be averaged away.
    return torch.maximum(pooled, novelty - 2).numpy()
