"""The encoder, the classifier and what they remember of the training cells, as tensors alone."""

from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import normalize

from cellweave.nn.layers import Blocks, ByteDropout

if TYPE_CHECKING:
    from cellweave.methods.supervised.params import SimCLRParams

_CLASSIFIER_WIDTH = 250
_MANY_GENES = 6500
# The cells of a minibatch share this many draws of noise, as if from so many batches.
_NOISE_DRAWS = 16


class SimCLRModule(nn.Module):
    input_mean: Tensor
    input_scale: Tensor
    gene_shares: Tensor
    centroids: Tensor
    batch_residuals: Tensor
    residual_variance: Tensor
    logit_mean: Tensor
    logit_scale: Tensor

    def __init__(
        self, n_genes: int, n_classes: int, n_batches: int, params: "SimCLRParams"
    ) -> None:
        super().__init__()
        self.params = params
        latent = params.latent_dim
        shapes = {
            "input_mean": (n_genes,),
            "gene_shares": (n_genes,),
            "centroids": (n_classes, n_genes),
            "batch_residuals": (n_batches, n_genes),
            "residual_variance": (),
            "logit_mean": (n_classes,),
            "logit_scale": (n_classes,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("input_scale", torch.ones(()))

        first = 4096 if n_genes > _MANY_GENES else 2048
        widths = [params.hidden_dim] if params.hidden_dim else [first, first // 2, latent]
        self.input_dropout = ByteDropout(params.input_dropout)
        self.encoder = nn.Sequential(
            *(
                Blocks(n_in, n_out, 1, params.dropout)
                for n_in, n_out in pairwise([n_genes, *widths])
            ),
            nn.Linear(widths[-1], widths[-1]),
            nn.ReLU(),
            nn.Linear(widths[-1], latent),
        )
        self.classifier = nn.Sequential(
            nn.Linear(latent, _CLASSIFIER_WIDTH), nn.ReLU(), nn.Linear(_CLASSIFIER_WIDTH, n_classes)
        )

    def hold_heads(self, arrays: dict[str, Tensor]) -> None:
        """The linear heads' arrays, so that they are stored with the weights."""
        self.heads = nn.Module()
        for name, values in arrays.items():
            self.heads.register_buffer(name, values)

    @property
    def device(self) -> torch.device:
        return self.input_scale.device

    def inputs(self, counts: sparse.csr_matrix, missing: Tensor | None = None) -> Tensor:
        return self.standardise(torch.from_numpy(counts.toarray()).to(self.device), missing)

    def standardise(self, x: Tensor, missing: Tensor | None = None) -> Tensor:
        """Square roots of proportions, from counts that it overwrites. ``missing`` are average."""
        if self.params.normalise:
            x = normalize(x.sqrt_())
            if missing is not None:
                x *= (1 - self.gene_shares[missing].sum()).clamp(min=0).sqrt()
        x = x.sub_(self.input_mean).div_(self.input_scale)
        return x if missing is None else x.masked_fill_(missing, 0)

    def embed(self, x: Tensor) -> Tensor:
        if self.training and self.params.input_noise:
            noise = self.params.input_noise * torch.randn(_NOISE_DRAWS, x.shape[1], device=x.device)
            x = x + noise.repeat(-(-len(x) // _NOISE_DRAWS), 1)[: len(x)]
        return self.encoder(self.input_dropout(x))
