"""The networks and the per-gene parameters, on tensors."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from cellweave.core.errors import InputError
from cellweave.methods.velocity.kinetics import Abundance, Rates
from cellweave.nn.layers import Blocks, Linear
from cellweave.nn.mixture import Gaussian

if TYPE_CHECKING:
    from cellweave.methods.velocity.params import VELOVIParams

STATES = ["induction", "induction_steady", "repression", "repression_steady"]
_LARGEST_RATE = 50
_LEAST_NOISE = 1e-3
# A gene that is off scatters this much less.
_OFF_NOISE = 0.1


class VELOVIModule(nn.Module):
    """Moments are cells by layers (unspliced, spliced) by genes, and run from 0 to 1."""

    low: Tensor
    span: Tensor
    centre: Tensor
    spread: Tensor
    peak: Tensor

    def __init__(self, n_genes: int, params: "VELOVIParams") -> None:
        super().__init__()
        self.t_max, self.is_published = params.t_max, params.is_published
        width, latent = params.n_hidden, params.n_latent

        def network(n_in: int, n_out: int, dropout: float = 0) -> nn.Sequential:
            head = Linear(width, n_out)
            if not params.is_published:
                head.weight.data.mul_(0.1)
            return nn.Sequential(Blocks(n_in, width, params.n_layers, dropout), head)

        self.encoder = nn.Sequential(
            Blocks(2 * n_genes, width, params.n_layers, params.dropout_rate),
            nn.Linear(width, 2 * latent),
        )
        self.states = network(latent, len(STATES) * n_genes)
        self.progress = (
            _LinearProgress(latent, n_genes)
            if params.linear_decoder
            else network(latent, 2 * n_genes)
        )
        # In the order of Rates.
        n_rates = 5 if params.time_dep_transcription_rate else 3
        self.raw_rates = nn.Parameter(torch.zeros(n_rates, n_genes))
        self.raw_switch = nn.Parameter(torch.full((n_genes,), -0.6))
        noise = 0.56 if params.is_published else 0.1
        self.log_noise = nn.Parameter(torch.full((2, n_genes), math.log(noise)))
        for name in ("low", "span", "centre", "spread", "peak"):
            self.register_buffer(name, torch.full((2, n_genes), float(name in ("span", "spread"))))

    @property
    def device(self) -> torch.device:
        return self.raw_switch.device

    @property
    def rates(self) -> Rates:
        return Rates(*softplus(self.raw_rates).clamp(1e-4, _LARGEST_RATE))

    @property
    def switch_time(self) -> Tensor:
        return self.t_max * self.raw_switch.sigmoid()

    @property
    def switch_time_unconstr(self) -> Tensor:
        """What scripts for the peer take the softplus of."""
        return self.switch_time + (-(-self.switch_time).expm1()).log()

    @property
    def noise(self) -> Tensor:
        return self.log_noise.exp() + _LEAST_NOISE

    @torch.no_grad()
    def start_from_data(self, moments: Tensor, slope: Tensor | None) -> None:
        """Start each gene with its switch near its highest cells, and γ/β near ``slope``."""
        self.centre.copy_(moments.mean(0))
        self.spread.copy_(moments.std(0).clamp(min=0.01))
        highest = moments[:, :1].topk(math.ceil(len(moments) / 100), dim=0).indices
        self.peak.copy_(moments.gather(0, highest.expand(-1, 2, -1)).median(0).values)
        alpha = self.peak[0].clamp(min=0.01)
        gamma = torch.full_like(alpha, 0.31) if slope is None else (0.8 * slope).clamp(0.05, 10)
        rates = torch.stack([alpha, torch.ones_like(alpha), gamma, alpha, torch.ones_like(alpha)])
        self.raw_rates.copy_(rates.expm1().log()[: len(self.raw_rates)])

    def encode(self, moments: Tensor) -> Gaussian:
        standard = (moments - self.centre) / self.spread
        mean, log_variance = self.encoder(standard.flatten(1)).chunk(2, -1)
        return Gaussian(mean, (log_variance - 4).clamp(max=10))

    def decode(self, z: Tensor, only_dimension: int | None = None) -> "Decoded":
        for_progress = z
        if only_dimension is not None:
            for_progress = z * torch.eye(z.shape[-1], device=z.device)[only_dimension]
        rho, tau = self.progress(for_progress).sigmoid().chunk(2, -1)
        return Decoded(self, self.states(z).unflatten(-1, (len(STATES), -1)), rho, tau)

    @torch.no_grad()
    def phase_curves(self, n_points: int) -> np.ndarray:
        """Points by layers by genes, in the data's units: through induction, then repression."""
        share = torch.linspace(0, 1, n_points, device=self.device)[:, None].square()
        path = Decoded(self, torch.empty(0), share, share).moving
        return (torch.cat([torch.stack(at, 1) for at in path]) * self.span + self.low).cpu().numpy()

    def get_loadings(self) -> np.ndarray:
        """Genes by latent dimensions: how each dimension advances each gene's induction."""
        if not isinstance(self.progress, _LinearProgress):
            raise InputError("Only a model with linear_decoder=True has loadings.")
        return self.progress.loadings.weight.detach().cpu().numpy().copy()


class _LinearProgress(nn.Module):
    """A cell that is late in a gene's induction is early in its repression."""

    def __init__(self, n_latent: int, n_genes: int) -> None:
        super().__init__()
        self.loadings = nn.Linear(n_latent, n_genes)
        self.log_slope, self.intercept = (nn.Parameter(torch.zeros(n_genes)) for _ in range(2))

    def forward(self, z: Tensor) -> Tensor:
        induction = self.loadings(z)
        return torch.cat([induction, -induction * self.log_slope.exp() - self.intercept], -1)


class Decoded:
    """Where draws of z put each gene. Results end in genes, with any states on the axis before."""

    def __init__(self, module: VELOVIModule, logits: Tensor, rho: Tensor, tau: Tensor) -> None:
        self._module, self._logits = module, logits
        self._rates, self._switch_time = module.rates, module.switch_time
        self._since_on = rho * self._switch_time
        self._since_off = tau * (module.t_max - self._switch_time)

    @cached_property
    def concentration(self) -> Tensor:
        """Of the published Dirichlet over the states."""
        return softplus(self._logits) + 1e-6

    @cached_property
    def weights(self) -> Tensor:
        """Each state's expected probability. Every mean is linear in it, so none is sampled."""
        if self._module.is_published:
            return self.concentration / self.concentration.sum(-2, keepdim=True)
        return self._logits.softmax(-2)

    @cached_property
    def at_switch(self) -> Abundance:
        return self._rates.induction(self._switch_time)

    @cached_property
    def moving(self) -> tuple[Abundance, Abundance]:
        return (
            self._rates.induction(self._since_on),
            self._rates.repression(self.at_switch, self._since_off),
        )

    def velocity(
        self, statistic: str = "mean", mode: Literal["spliced", "unspliced"] = "spliced"
    ) -> Tensor:
        rising, falling = self.moving
        if mode == "spliced":
            up, down = map(self._rates.spliced_velocity, self.moving)
        else:
            up = self._rates.transcription(self._since_on) - self._rates.beta * rising.u
            down = -self._rates.beta * falling.u
        on, _, off, _ = self._weighting(statistic)
        return torch.addcmul(on * up, off, down)

    def time(self, statistic: str = "mean") -> Tensor:
        """A gene that is off counts as at time 0."""
        on, steady, off, _ = self._weighting(statistic)
        return on * self._since_on + off * self._since_off + (steady + off) * self._switch_time

    def fit(self) -> Tensor:
        on, steady, off, _ = self._weighting("mean")
        layers = zip(self.moving[0], self._rates.steady, self.moving[1], strict=True)
        return torch.stack([on * up + steady * top + off * down for up, top, down in layers], -2)

    def log_likelihood(self, moments: Tensor, weights: Tensor | None = None) -> Tensor:
        """As published, u and s each draw a state; otherwise they share one."""
        precision = self._module.noise.reciprocal() / math.sqrt(2)
        constant = (precision / math.sqrt(math.pi)).log().sum(0)
        squares = []
        for number, observed in enumerate(moments.unbind(-2)):
            means = self.moving[0][number], self._rates.steady[number], self.moving[1][number]
            errors = [*(observed - mean for mean in means), observed / _OFF_NOISE]
            squares.append([(error * precision[number]).square() for error in errors])
        # Of the last state alone.
        narrow = pad(self._logits.new_full((1, 1), -math.log(_OFF_NOISE)), (0, 0, 3, 0))
        if self._module.is_published:
            prior = (self.weights if weights is None else weights).log() + narrow
            layers = (prior - torch.stack(torch.broadcast_tensors(*s), -2) for s in squares)
            return constant + sum(layer.logsumexp(-2) for layer in layers)
        both = torch.stack(torch.broadcast_tensors(*map(torch.add, *squares)), -2)
        return constant + (self._logits.log_softmax(-2) + 2 * narrow - both).logsumexp(-2)

    def _weighting(self, statistic: str) -> tuple[Tensor, ...]:
        if statistic == "mean":
            return self.weights.unbind(-2)
        likeliest = self.weights.argmax(-2)
        return tuple((likeliest == state).to(self.weights.dtype) for state in range(len(STATES)))
