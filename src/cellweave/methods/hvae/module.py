"""The HVAE's networks and priors, as tensors alone."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cellweave.nn.layers import Blocks, ByteDropout, Linear
from cellweave.nn.mixture import Gaussian, GaussianMixture
from cellweave.nn.sparse import SparseCounts
from cellweave.training.minibatches import chunks

if TYPE_CHECKING:
    from cellweave.methods.hvae.params import HVAEParams

BATCH_EMBEDDING_DIM = 20
CHUNK_CELLS = 512


class Decoded(NamedTuple):
    log_profile: Tensor
    log_shape: Tensor
    gate_logit: Tensor | None


class HVAEModule(nn.Module):
    input_mean: Tensor
    input_scale: Tensor
    library_baseline: Tensor
    batch_shares: Tensor
    # Batches by genes, as log ratios: what the shared states show. No gradient changes them.
    batch_effects: Tensor | None

    def __init__(self, n_genes: int, n_batches: int, n_markers: int, params: "HVAEParams") -> None:
        super().__init__()
        self.params = params
        self.n_batches = n_batches
        latent, width, depth = params.latent_dim, params.hidden_dim, params.n_layers

        self.register_buffer("input_mean", torch.zeros(n_genes))
        self.register_buffer("input_scale", torch.ones(()))
        self.register_buffer("library_baseline", torch.zeros(n_batches))
        self.register_buffer("batch_shares", torch.ones(n_batches) / n_batches)
        is_tested = params.alignment == "tested"
        effects = torch.zeros(n_batches, n_genes) if is_tested and params.batch_offsets else None
        self.register_buffer("batch_effects", effects)
        self.batch_embedding = nn.Parameter(0.3 * torch.randn(n_batches, BATCH_EMBEDDING_DIM))

        self.input_dropout = ByteDropout(params.input_dropout)
        self.encoder = Blocks(
            n_genes, width, depth, params.dropout, BATCH_EMBEDDING_DIM * params.encode_covariates
        )
        self.latent_head = nn.Linear(width, 2 * latent)
        self.library_encoder = Blocks(latent, width, depth)
        self.library_head = _near_zero(nn.Linear(width, 3 * n_batches))

        self.decoder = Blocks(
            latent, width, depth, n_covariates=BATCH_EMBEDDING_DIM * params.decoder_covariates
        )
        self.profile_head = _near_zero(Linear(width, n_genes, bias=False))
        self.gene_offsets = nn.Parameter(
            torch.zeros(n_batches if params.batch_offsets and not is_tested else 1, n_genes)
        )
        # Rows: the log shape and, for the ZINB, the gate's logit.
        noise = torch.tensor([1.0, -4.0] if params.likelihood == "zinb" else [1.0])
        self.gene_noise = nn.Parameter(noise[:, None].repeat(1, n_genes))
        self.noise_heads = nn.ModuleList(
            _near_zero(Linear(width, n_genes, bias=False))
            for _ in noise
            if params.dispersion == "gene-cell"
        )

        self.latent_prior = GaussianMixture(
            params.prior_components or n_batches,
            latent,
            shared_base=params.shared_base_prior,
            n_weight_sets=1 if params.is_published else n_batches,
        )
        self.library_prior = GaussianMixture(n_batches, 1, shared_base=params.shared_base_prior)

        self.marker_head: nn.Module | None = None
        if n_markers and params.use_gene_contrastive:
            self.marker_head = nn.Sequential(
                nn.Linear(latent, latent), nn.ReLU(), nn.Linear(latent, latent)
            )
        elif n_markers:
            self.marker_head = nn.Linear(latent, n_markers)

    @property
    def device(self) -> torch.device:
        return self.input_scale.device

    @torch.no_grad()
    def start_from_data(self, counts: sparse.csr_matrix, batches: np.ndarray) -> None:
        """Set the input's centre and scale, the library baselines and the genes' first offsets.

        All batches start from the same offsets. A batch's own average would mistake its mix of
        cell types for a batch effect.
        """
        n_cells, n_genes = counts.shape
        log_sums, count_sums = torch.zeros(2, n_genes, dtype=torch.float64)
        squares = 0.0
        for cells in chunks(np.arange(n_cells), CHUNK_CELLS):
            chunk = SparseCounts.of(counts[cells], torch.device("cpu"))
            logs = self.logs(chunk, torch.from_numpy(batches[cells]))
            log_sums += logs.sum(0)
            squares += logs.square().sum().item()
            count_sums.index_add_(0, chunk.columns, chunk.values.double())

        sizes = torch.from_numpy(np.bincount(batches, minlength=self.n_batches))
        self.batch_shares.copy_(sizes / n_cells)
        self.set_library_baselines(counts, batches)
        self.input_mean.copy_(log_sums / n_cells)
        variance = squares / (n_cells * n_genes) - self.input_mean.square().mean().item()
        self.input_scale.fill_(max(variance, 1e-4) ** 0.5)
        self.gene_offsets.copy_((count_sums + 0.5).log().log_softmax(0))

    def set_library_baselines(self, counts: sparse.csr_matrix, batches: np.ndarray) -> None:
        totals = torch.from_numpy(counts @ np.ones(counts.shape[1], np.float32))
        sums = np.bincount(batches, totals.clamp(min=1).log().numpy(), self.n_batches)
        sizes = np.bincount(batches, minlength=self.n_batches)
        self.library_baseline.copy_(torch.from_numpy(sums / sizes))

    def logs(self, counts: SparseCounts, batches: Tensor) -> Tensor:
        """Log-normalised expression, without the batch effects."""
        values, totals = counts.values, counts.totals
        if self.batch_effects is not None:
            places = batches.gather(0, counts.rows) * counts.shape[1] + counts.columns
            values = values * self.batch_effects.view(-1).gather(0, places).neg_().exp_()
            totals = torch.zeros_like(totals).scatter_add_(0, counts.rows, values)
        depth = self.params.input_depth
        return counts.dense(torch.log1p(depth * values / totals.gather(0, counts.rows)))

    def input_centre(self, batches: Tensor) -> Tensor:
        return self.input_mean

    def design(self, batches: Tensor) -> Tensor:
        """Batches as rows of weights; the decoder also accepts a blend."""
        return (batches[:, None] == torch.arange(self.n_batches, device=batches.device)).float()

    def encode(self, counts: SparseCounts, batches: Tensor) -> Gaussian:
        x = self.logs(counts, batches).sub_(self.input_centre(batches))
        x = self.input_dropout(x.div_(self.input_scale))
        covariates = self.batch_embedding.index_select(0, batches)
        mean, log_variance = self.latent_head(self.encoder(x, covariates)).chunk(2, dim=1)
        return Gaussian(mean, log_variance - 2)

    def encode_library(
        self, latent_mean: Tensor, counts: SparseCounts, batches: Tensor
    ) -> tuple[Gaussian, Tensor]:
        """Each component's posterior over the log library less its baseline, and its log weight."""
        hidden = self.library_encoder(latent_mean)
        mean, log_variance, logits = self.library_head(hidden).chunk(3, dim=1)
        if not self.params.is_published:
            # Starting from the observed depth spares the latent space from having to carry it.
            mean = mean + (_log_total(counts) - self.library_baseline[batches])[:, None]
            log_variance = log_variance - 5
        return Gaussian(mean, log_variance), logits.log_softmax(1)

    def hidden(self, z: Tensor, design: Tensor) -> Tensor:
        return self.decoder(z, design @ self.batch_embedding)

    def decode(self, z: Tensor, design: Tensor) -> Decoded:
        hidden = self.hidden(z, design)
        offsets = design @ self.gene_offsets if len(self.gene_offsets) > 1 else self.gene_offsets
        if self.batch_effects is not None:
            offsets = offsets + design @ self.batch_effects
        log_profile = self.profile_head(hidden).add_(offsets).log_softmax(1)
        noise = list(self.gene_noise)
        if self.noise_heads:
            noise = [n + head(hidden) for n, head in zip(noise, self.noise_heads, strict=True)]
        # Beyond this, float32 log-gamma loses more than the step towards a Poisson gains.
        return Decoded(log_profile, noise[0].clamp(max=8), noise[1] if len(noise) > 1 else None)

    @torch.no_grad()
    def posterior(self, counts: sparse.csr_matrix, batches: np.ndarray) -> Gaussian:
        """Every cell's posterior, on the CPU, computed a chunk at a time."""
        parts = [
            self.encode(
                SparseCounts.of(counts[cells], self.device),
                torch.from_numpy(batches[cells]).to(self.device),
            )
            for cells in chunks(np.arange(len(batches)), CHUNK_CELLS)
        ]
        return Gaussian(*(torch.cat(values).cpu() for values in zip(*parts, strict=True)))


def _log_total(counts: SparseCounts) -> Tensor:
    return counts.totals.clamp(min=1).log()


def _near_zero(layer: nn.Linear) -> nn.Linear:
    """Shrink an output layer, so that training starts from the data's own averages."""
    for weights in layer.parameters():
        weights.data *= 0.1
    return layer
