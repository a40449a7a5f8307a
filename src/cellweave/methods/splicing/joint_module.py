"""The splicing networks, with an encoder and a decoder of gene counts on the same z."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import NegativeBinomial

from cellweave.methods.splicing.module import Covariates, SplicingModule
from cellweave.methods.splicing.pairs import Pairs
from cellweave.methods.splicing.products import weighted_sum
from cellweave.nn.layers import Blocks
from cellweave.nn.mixture import Gaussian

if TYPE_CHECKING:
    from cellweave.methods.splicing.params import SPLICEVIParams

_DEPTH = 2000


class Views(NamedTuple):
    """Each modality's posterior, genes first, and as 0 or 1 whether each cell has it."""

    genes: Gaussian
    splicing: Gaussian
    # Modalities by cells by 1.
    present: Tensor


class JointModule(SplicingModule):
    """A cell without gene counts has a row of zeros in ``covariates.genes``."""

    params: "SPLICEVIParams"
    gene_centre: Tensor
    gene_scale: Tensor
    gene_axes: Tensor

    def __init__(
        self,
        events: Tensor,
        n_categories: int,
        n_numbers: int,
        n_genes: int,
        params: "SPLICEVIParams",
    ) -> None:
        super().__init__(events, n_categories, n_numbers, params)
        latent, width = params.latent_dim, params.encoder_hidden_dim
        self.register_buffer("gene_centre", torch.zeros(n_genes))
        self.register_buffer("gene_scale", torch.ones(()))
        self.register_buffer("gene_axes", torch.zeros(n_genes, latent))
        self.gene_encoder = nn.Sequential(
            Blocks(n_genes, width, 1, params.dropout_rate), head := nn.Linear(width, 2 * latent)
        )
        self.gene_decoder = nn.Sequential(
            Blocks(latent + n_numbers, width, 1), last := nn.Linear(width, n_genes)
        )
        head.weight.data.mul_(0.01)
        last.weight.data.mul_(0.1)
        self.gene_offsets = nn.Parameter(torch.zeros(self.n_levels, n_genes))
        self.log_shape = nn.Parameter(torch.zeros(n_genes))
        # From a junction's centred PSI, and from its event's reads, straight to z.
        self.bridges = nn.Parameter(torch.zeros(2, len(events), latent))
        if params.modality_weights in ("universal", "cell"):
            self.weighing = nn.Linear(2 * latent, 2)
            nn.init.zeros_(self.weighing.weight)
            nn.init.zeros_(self.weighing.bias)

    def log_expression(self, counts: Tensor) -> Tensor:
        return (counts * (_DEPTH / counts.sum(1, keepdim=True).clamp(min=1e-6))).log1p()

    def views(self, pairs: Pairs, covariates: Covariates, hidden_share: float = 0) -> Views:
        counts = covariates.genes
        assert counts is not None
        centred = self.log_expression(counts) - self.gene_centre
        mean, log_variance = self.gene_encoder(centred / self.gene_scale).chunk(2, -1)
        genes = Gaussian(mean + centred @ self.gene_axes, (log_variance - 4).clamp(max=10))

        seen = self.seen(pairs, hidden_share)
        splicing = self.encode_seen(pairs, covariates, seen)
        inputs = [self.profiles(pairs)]
        if self.params.encode_coverage:
            depths = pairs.trials.log1p()
            lengths = (1 + pairs.by_cell(depths.square())).sqrt()
            inputs.append(depths / lengths.index_select(0, pairs.cells))
        mean = splicing.mean + sum(
            weighted_sum(table, pairs.junctions, pairs, seen * values)
            for table, values in zip(self.bridges, inputs, strict=False)
        )
        present = torch.stack([counts.sum(1) > 0, pairs.by_cell(pairs.reads) > 0])
        splicing = Gaussian(mean, splicing.log_variance + 3)
        return Views(genes, splicing, present[..., None].to(mean.dtype))

    def combine(self, views: Views) -> Gaussian:
        """A cell with neither modality has the prior."""
        means, log_variances = (torch.stack(pair) for pair in zip(*views[:2], strict=True))
        kind, variances, weights = self.params.modality_weights, log_variances.exp(), views.present
        if kind == "precision":
            weights = weights / (variances + 1e-6)
        elif kind == "concatenate":
            is_first = torch.arange(means.shape[-1], device=means.device) < means.shape[-1] // 2
            weights = weights * torch.stack([is_first, ~is_first])[:, None]
        elif kind == "universal":
            weights = weights * self.weighing(0 * means[0, :1].repeat(1, 2)).softmax(1).T[..., None]
        elif kind == "cell":
            weights = weights * self.weighing(torch.cat(list(means), 1)).softmax(1).T[..., None]
        total = weights.sum(0)
        shares = weights / total.clamp(min=1e-12)
        variance = ((shares if kind != "precision" else shares.square()) * variances).sum(0)
        return Gaussian((shares * means).sum(0), (variance + (total == 0) + 1e-12).log())

    def encode(self, pairs: Pairs, covariates: Covariates, hidden_share: float = 0) -> Gaussian:
        return self.combine(self.views(pairs, covariates, hidden_share))

    def gene_log_shares(self, z: Tensor, covariates: Covariates) -> Tensor:
        logits = self.gene_decoder(torch.cat([self.standardised(z), covariates.numbers], 1))
        return (logits + self.gene_offsets[covariates.categories].sum(1)).log_softmax(1)

    def gene_log_likelihood(self, z: Tensor, covariates: Covariates) -> Tensor:
        """For each cell; 0 for one without gene counts."""
        counts = covariates.genes
        assert counts is not None
        totals = counts.sum(1, keepdim=True)
        logits = self.gene_log_shares(z, covariates) + totals.clamp(min=1).log() - self.log_shape
        law = NegativeBinomial(self.log_shape.exp(), logits=logits, validate_args=False)
        return (law.log_prob(counts) * (totals > 0)).sum(1)
