"""The partial encoder and the linear decoder, on tensors."""

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from cellweave.methods.splicing.likelihoods import LARGEST_LOGIT, probabilities
from cellweave.methods.splicing.pairs import Pairs
from cellweave.methods.splicing.products import product_at_pairs, weighted_sum
from cellweave.nn.layers import Blocks
from cellweave.nn.mixture import Gaussian

if TYPE_CHECKING:
    from cellweave.methods.splicing.params import EDDISPLICEParams

_CONCENTRATIONS = (math.log(0.01), math.log(1000))
# A mean over many junctions is small beside the next layer's biases.
_MEAN_GAIN = 10


class Covariates(NamedTuple):
    """Cells by columns. All categories share one numbering, in which 0 is an unseen one."""

    categories: Tensor
    numbers: Tensor
    # The gene counts, for the joint model.
    genes: Tensor | None = None


class SplicingModule(nn.Module):
    """Its junctions are in the order of their events; ``events`` is given in the data's."""

    events: Tensor
    population: Tensor
    axes: Tensor
    shifts: Tensor

    def __init__(
        self, events: Tensor, n_categories: int, n_numbers: int, params: "EDDISPLICEParams"
    ) -> None:
        super().__init__()
        self.params = params
        n_junctions, code, latent = len(events), params.code_dim, params.latent_dim
        self._given_events, events = events, events.sort().values
        self.register_buffer("events", events, persistent=False)
        self.register_buffer("population", torch.full((n_junctions,), 0.5))
        self.register_buffer("axes", torch.zeros(n_junctions, latent))
        self.codes = nn.Parameter(normalize(torch.randn(n_junctions, code)))
        # A mask that all of a minibatch's cells share would be noise that never averages out.
        dropout = params.dropout_rate if params.encoder == "pairs" else 0
        self.h = nn.Sequential(
            Blocks(1 + code, params.h_hidden_dim, 1, dropout), nn.Linear(params.h_hidden_dim, code)
        )
        self.n_levels = n_categories + 1
        if params.align_batches:
            self.register_buffer("shifts", torch.zeros(self.n_levels, latent))
        n_inputs = code + (n_categories + n_numbers) * params.encode_covariates
        width = params.encoder_hidden_dim
        self.encoder = nn.Sequential(
            Blocks(n_inputs, width, params.encoder_n_layers, params.dropout_rate),
            head := nn.Linear(width, 2 * latent),
        )
        if params.svd_shortcut:
            head.weight.data.mul_(0.01)
        injected = params.deeply_inject_covariates
        self.loadings = nn.Parameter(0.01 * torch.randn(n_junctions, latent + n_numbers * injected))
        self.offsets = nn.Parameter(torch.zeros(self.n_levels if injected else 1, n_junctions))
        self.intercepts = nn.Parameter(torch.zeros(n_junctions))
        n_concentrations = int(events[-1]) + 1 if params.concentration_per_event else 1
        start = torch.full((n_concentrations,), math.log(params.concentration))
        self.log_concentration = nn.Parameter(start, params.learn_concentration)

    @property
    def device(self) -> torch.device:
        return self.intercepts.device

    @property
    def junc2atse(self) -> Tensor:
        """For scripts for the original: sparse junctions by events, both in the data's order."""
        events = self._given_events
        places = torch.stack([torch.arange(len(events)), events])
        ones = torch.ones(len(events))
        return torch.sparse_coo_tensor(places, ones, check_invariants=True).coalesce()

    @property
    def concentrations(self) -> Tensor:
        """One for each event."""
        values = self.log_concentration.clamp(*_CONCENTRATIONS).exp()
        return values if len(values) > 1 else values.expand(len(self.events))

    def encode(self, pairs: Pairs, covariates: Covariates, hidden_share: float = 0) -> Gaussian:
        """A random ``hidden_share`` of each cell's events is left out."""
        return self.encode_seen(pairs, covariates, self.seen(pairs, hidden_share))

    def seen(self, pairs: Pairs, hidden_share: float) -> Tensor:
        seen = torch.ones_like(pairs.totals)
        if hidden_share:
            seen = (torch.rand_like(seen) >= hidden_share) / (1 - hidden_share)
        return seen.index_select(0, pairs.groups)

    def encode_seen(self, pairs: Pairs, covariates: Covariates, seen: Tensor) -> Gaussian:
        weights = seen * self.reliability(pairs)
        pool = self._pool_knots if self.params.encoder == "knots" else self._pool_pairs
        pooled = pool(pairs, weights)
        if self.params.pool_mode == "mean":
            pooled = _MEAN_GAIN * pooled / pairs.by_cell(weights).clamp(min=1)[:, None]
        if self.params.encode_covariates:
            levels = pooled.new_zeros(pairs.n_cells, self.n_levels)
            levels.scatter_(1, covariates.categories, 1)
            pooled = torch.cat([pooled, levels[:, 1:], covariates.numbers], 1)
        mean, log_variance = self.encoder(pooled).chunk(2, -1)
        if self.params.svd_shortcut:
            mean = mean + weighted_sum(
                self.axes, pairs.junctions, pairs, seen * self.profiles(pairs)
            )
        return Gaussian(mean, (log_variance - 3).clamp(max=10))

    def reliability(self, pairs: Pairs) -> Tensor:
        """Each pair's weight: a PSI from one read says less than one from a hundred."""
        # Padding has no trials, and must not divide 0 by 0.
        return pairs.trials / (pairs.trials + (self.params.half_weight_reads or 1e-30))

    def profiles(self, pairs: Pairs) -> Tensor:
        """Centred PSI at unit length for each cell, or the noisiest cells would set the axes."""
        spread = (self.population * (1 - self.population) + 0.01) ** 0.25
        centre, spread = (v.index_select(0, pairs.junctions) for v in (self.population, spread))
        values = self.reliability(pairs) * (pairs.psi - centre) / spread
        # The 1 keeps a cell with a handful of events near the centre.
        lengths = (1 + pairs.by_cell(values.square())).sqrt()
        return values / lengths.index_select(0, pairs.cells)

    def latent(self, draws: Tensor) -> Tensor:
        return draws.softmax(-1) if self.params.latent_distribution == "ln" else draws

    def shift(self, covariates: Covariates) -> Tensor | float:
        """How far each cell's batch lies from the others. The decoder takes z with it."""
        return self.shifts[covariates.categories].sum(1) if self.params.align_batches else 0.0

    def standardised(self, z: Tensor) -> Tensor:
        """A simplex is stretched to a normal's size, so that one ridge suits both."""
        return z * z.shape[-1] - 1 if self.params.latent_distribution == "ln" else z

    def logits_at(self, pairs: Pairs, z: Tensor, covariates: Covariates) -> Tensor:
        weights = torch.cat([self.loadings, self.intercepts[:, None]], 1)
        inputs = torch.cat([self._inputs(z, covariates), z.new_ones(len(z), 1)], 1)
        logits = product_at_pairs(inputs, weights, pairs)
        if self.params.deeply_inject_covariates:
            for levels in covariates.categories.T:
                places = levels.index_select(0, pairs.cells) * len(self.events) + pairs.junctions
                logits = logits + self.offsets.flatten().gather(0, places)
        return logits.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)

    def decode(self, z: Tensor, covariates: Covariates) -> Tensor:
        """Cells by junctions: the PSI of every pair, observed or not."""
        logits = torch.addmm(self.intercepts, self._inputs(z, covariates), self.loadings.T)
        if self.params.deeply_inject_covariates:
            logits = logits + self.offsets[covariates.categories].sum(1)
        logits = logits.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
        return probabilities(self.params.splice_likelihood, logits, self.events)

    def features(self, change: Tensor, codes: Tensor) -> Tensor:
        """h, at a PSI that is ``change`` above the population's. So it sees a skipped junction."""
        return self.h(torch.cat([change[:, None], change[:, None] * codes], 1))

    def _inputs(self, z: Tensor, covariates: Covariates) -> Tensor:
        z = self.standardised(z)
        return torch.cat([z, covariates.numbers], 1) if self.params.deeply_inject_covariates else z

    def _unit_codes(self) -> Tensor:
        return normalize(self.codes) * math.sqrt(self.params.code_dim)

    def _pool_knots(self, pairs: Pairs, weights: Tensor) -> Tensor:
        """h is found at PSI 0 and 1 for each junction, and interpolated from the population's."""
        population, codes = self.population, self._unit_codes()
        ends = self.features(torch.cat([-population, 1 - population]), codes.repeat(2, 1))
        ends = ends - self.features(codes.new_zeros(1), codes[:1])
        centre = population.index_select(0, pairs.junctions)
        change = pairs.psi - centre
        is_above = change > 0
        knots = pairs.junctions + is_above * len(population)
        reach = weights * change / (is_above.float() - centre)
        return weighted_sum(ends, knots, pairs, reach)

    def _pool_pairs(self, pairs: Pairs, weights: Tensor) -> Tensor:
        change, codes = pairs.psi - self.population[pairs.junctions], self._unit_codes()
        pooled = codes.new_zeros(pairs.n_cells, codes.shape[1])
        size = self.params.max_nobs if self.params.max_nobs > 0 else max(1, len(change))
        parts = (values.split(size) for values in (pairs.cells, pairs.junctions, change, weights))
        for cells, junctions, part, weight in zip(*parts, strict=True):
            features = self.features(part, codes.index_select(0, junctions))
            pooled = pooled.index_add(0, cells, weight[:, None] * features)
        return (
            pooled - self.features(codes.new_zeros(1), codes[:1]) * pairs.by_cell(weights)[:, None]
        )
