"""Fitting new batches to a trained HVAE, whose decoder and prior stay as they are.

Each new batch gets its own batch effect, embedding, library terms and prior weights. Together
they get a copy of the encoder, so nothing that embeds the reference changes. The effect is found
as the reference's own were: from tested states, or else by fitting gene offsets.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.methods.hvae.module import HVAEModule
from cellweave.methods.hvae.objective import HVAEObjective
from cellweave.methods.hvae.query_sharing import STAND_INS, AnchoredObjective, share_with_reference
from cellweave.methods.hvae.sharing import SHARE_TOLERANCE
from cellweave.nn.mixture import Gaussian
from cellweave.nn.mmd import rbf_kernel, squared_mmd
from cellweave.nn.sparse import SparseCounts
from cellweave.training.device import seeded
from cellweave.training.distributed import shared
from cellweave.training.loop import Data, Outcome, fit
from cellweave.training.minibatches import sample_of_each, shuffled
from cellweave.training.optimiser import Adam, Group
from cellweave.training.schedule import Schedule

_SAMPLE_CELLS = 1000
_FITTED_CELLS = 20_000
_RATE = 2e-3
_MMD_WEIGHT = 100.0
# How far a batch's average is moved to the reference's, in order of preference.
_CENTRINGS = (1.0, 0.5, 0.0)
_TOLERATED_LOSS = 0.04
_NEAR = 0.99
_OWN_STATE = ("library_", "batch_", "gene_offsets", "latent_prior.logits")


class Mapped(NamedTuple):
    embedding: np.ndarray
    outcome: Outcome


def step_budget(n_cells: int) -> int:
    """40 steps for a handful of cells, 95 for 1,000 and 1,500 for a million."""
    return max(40, round(6 * n_cells**0.4))


class QueryModule(HVAEModule):
    """The reference's networks, with its batches replaced by copies of their average."""

    input_shift: Tensor

    def __init__(self, reference: HVAEModule, n_batches: int, n_markers: int) -> None:
        n_genes = len(reference.input_mean)
        # In so few steps, input noise does more harm than overfitting.
        changes = {
            "input_dropout": 0.0,
            "batch_offsets": True,
            "prior_components": reference.latent_prior.logits.shape[1],
        }
        super().__init__(n_genes, n_batches, n_markers, reference.params.model_copy(update=changes))
        self.register_buffer("input_shift", torch.zeros(n_batches, n_genes))
        shared = {k: v for k, v in reference.state_dict().items() if not k.startswith(_OWN_STATE)}
        self.load_state_dict(shared, strict=False)
        self.to(reference.device).eval()
        shares = reference.batch_shares[:, None]
        self.batch_embedding.data[:] = (shares * reference.batch_embedding).sum(0)
        self.gene_offsets.data[:] = (shares * reference.gene_offsets).sum(0)
        if self.batch_effects is not None and reference.batch_effects is not None:
            self.batch_effects[:] = (shares * reference.batch_effects).sum(0)
        self.latent_prior.logits.data[:] = (
            (shares * reference.latent_prior.logits.softmax(1)).sum(0).log()
        )

    def input_centre(self, batches: Tensor) -> Tensor:
        return self.input_mean + self.input_shift.index_select(0, batches)


@shared
def map_batches(
    reference: HVAEModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    *,
    missing: np.ndarray,
    markers: np.ndarray,
    anchors: np.ndarray | None,
    steps: int | None,
    seed: int,
) -> Mapped:
    """``missing`` flags the genes that were not measured. ``anchors`` embeds reference cells."""
    rng = np.random.default_rng(seed)
    steps = steps or step_budget(len(batches))
    with seeded(seed, reference.device):
        module = QueryModule(reference, batches.max() + 1, len(markers))
        module.set_library_baselines(counts, batches)
        # The marker head that predicts levels has an output for each marker, present or not.
        usable = markers[~missing[markers] & module.params.use_gene_contrastive]
        start = _start_assumed if module.batch_effects is None else _start_tested
        objective = start(reference, module, counts, batches, missing, usable, anchors, rng)
        size = module.params.batch_size
        outcome = fit(
            module,
            _optimiser(module),
            objective.staged(lambda step: (1, 1)),
            Data(
                shuffled(np.arange(len(objective.batches)), size, rng),
                rng,
                [],
                (counts, batches, missing, markers, anchors, module.params),
            ),
            Schedule(steps, -(-len(batches) // size), -(-steps // 20), 0, steps, "cosine"),
        )
    return Mapped(module.posterior(counts, batches).mean.numpy(), outcome)


def _start_tested(
    reference: HVAEModule,
    module: QueryModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    missing: np.ndarray,
    markers: np.ndarray,
    anchors: np.ndarray | None,
    rng: np.random.Generator,
) -> HVAEObjective:
    rows = sample_of_each(batches, _FITTED_CELLS, rng)
    counts, batches, device = counts[rows], batches[rows], module.device
    if anchors is None:
        groups = torch.multinomial(reference.batch_shares, STAND_INS, replacement=True)
        points = reference.latent_prior.sample(groups).detach()
    else:
        points = torch.from_numpy(anchors[:STAND_INS]).float().to(device)
    effects, mmd_weights = share_with_reference(reference, points, counts, batches, missing, rng)
    module.get_buffer("batch_effects").add_(torch.from_numpy(effects).to(device))
    module.input_shift[:] = -module.input_mean * torch.from_numpy(missing).to(device)
    objective = AnchoredObjective(module, counts, batches, markers, module.params, mmd_weights)
    objective.anchor(points, mmd_weights.leaders[len(batches) :])
    # The prior is wider than the cells' means are, and no place to pull new cells to.
    objective.batch_mmd_weight *= anchors is not None
    _start_composition(module, module.posterior(counts, batches), batches)
    return objective


def _start_assumed(
    reference: HVAEModule,
    module: QueryModule,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    missing: np.ndarray,
    markers: np.ndarray,
    anchors: np.ndarray | None,
    rng: np.random.Generator,
) -> HVAEObjective:
    for batch in range(module.n_batches):
        sample = rng.permutation(np.flatnonzero(batches == batch))[:_SAMPLE_CELLS]
        _start_batch(module, counts[sample], batch, missing)
    sample = rng.permutation(len(batches))[:_FITTED_CELLS]
    posterior = module.posterior(counts[sample], batches[sample])
    objective = _QueryObjective(module, counts, batches, markers, module.params)
    objective.anchor(anchors, posterior)
    _start_composition(module, posterior, batches[sample])
    return objective


@torch.no_grad()
def _start_composition(module: QueryModule, posterior: Gaussian, batches: np.ndarray) -> None:
    """Find which of the prior's components each batch holds."""
    prior, codes = module.latent_prior, torch.from_numpy(batches).to(module.device)
    posterior = Gaussian(*(value.to(module.device) for value in posterior))
    pooled = prior.logits[0].softmax(0)
    tally = module.design(codes).T @ prior.kl(posterior, codes)[1]
    tally = tally if len(prior.logits) > 1 else tally.sum(0, keepdim=True)
    own = (tally + 1e-3 * pooled) / (tally.sum(1, keepdim=True) + 1e-3)
    prior.logits.copy_((0.98 * own + 0.02 * pooled).log())


@torch.no_grad()
def misfit(module: HVAEModule, counts: sparse.csr_matrix, batch: int) -> float:
    """How far the genes' totals are from those expected in ``batch``, beyond sampling noise.

    It is about the mean squared log ratio of the two, weighted by expression.
    """
    counts = counts[:: -(-counts.shape[0] // _SAMPLE_CELLS)]
    observed, expected = _observed_and_expected(module, counts, batch)
    residuals = observed - expected
    excess = residuals.sum(0).square() - residuals.square().sum(0)
    return ((excess / (expected.sum(0) + 2)).sum() / expected.sum().clamp(min=1)).item()


def _observed_and_expected(
    module: HVAEModule, counts: sparse.csr_matrix, batch: int
) -> tuple[Tensor, Tensor]:
    batches = np.full(counts.shape[0], batch)
    latent = module.posterior(counts, batches).mean.to(module.device)
    decoded = module.decode(latent, module.design(torch.from_numpy(batches).to(module.device)))
    observed = torch.from_numpy(counts.toarray()).to(module.device)
    return observed, decoded.log_profile.exp() * observed.sum(1, keepdim=True)


@torch.no_grad()
def _start_batch(
    module: QueryModule, counts: sparse.csr_matrix, batch: int, missing: np.ndarray
) -> None:
    """Set a batch's input centre and gene offsets.

    Centring removes the batch effect if the batch holds the reference's mix of cell types, and
    removes its biology if not. Only the second costs likelihood, which tells the two apart.
    """
    codes = torch.full(counts.shape[:1], batch, device=module.device)
    logs = module.logs(SparseCounts.of(counts, module.device), codes)
    difference = logs.mean(0) - module.input_mean
    absent = torch.from_numpy(missing).to(module.device)
    shape = module.gene_noise[0].exp()

    def score(observed: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
        """The negative binomial log likelihood, less constants, once each gene is rescaled."""
        factor = (observed.sum(0) + 2) / (expected.sum(0) + 2)
        mean = expected * factor + 1e-8
        mean *= (observed.sum(1, keepdim=True) + 1e-3) / mean.sum(1, keepdim=True)
        return (observed * mean.log() - (observed + shape) * (mean + shape).log()).sum(), factor

    shifts = [torch.where(absent, difference, centring * difference) for centring in _CENTRINGS]
    fits = []
    for shift in shifts:
        module.input_shift[batch] = shift
        observed, expected = _observed_and_expected(module, counts, batch)
        fits.append(score(observed, expected))
    best = max(likelihood for likelihood, _ in fits)
    alike = observed.sum(1, keepdim=True) * expected.sum(0) / expected.sum().clamp(min=1)
    tolerance = _TOLERATED_LOSS * (best - score(observed, alike)[0])
    chosen = next((n for n, (value, _) in enumerate(fits) if best - value < tolerance), -1)
    module.input_shift[batch] = shifts[chosen]
    module.gene_offsets[batch] += fits[chosen][1].log()


class _QueryObjective(HVAEObjective):
    """The reference's own loss, with the MMD between each new batch and the reference's cells."""

    @torch.no_grad()
    def anchor(self, anchors: np.ndarray | None, posterior: Gaussian) -> None:
        """Find which of the prior's components the reference holds."""
        self.batch_mmd_weight = 0 if anchors is None else _MMD_WEIGHT
        if anchors is not None:
            device = self.module.device
            self._points = torch.from_numpy(anchors).float().to(device)
            spread = posterior.log_variance.to(device).mean(0).expand_as(self._points)
            codes = torch.zeros(len(anchors), dtype=torch.long, device=device)
            self._states = self.module.latent_prior.kl(Gaussian(self._points, spread), codes)[1]
            self._reference_mix = self._states.mean(0) + 1e-6
            self._usual_distance = self._distance(self._points[-_SAMPLE_CELLS:]).quantile(_NEAR)

    def batch_term(self, latent: Tensor, design: Tensor, responsibilities: Tensor) -> Tensor:
        mix = self.module.latent_prior.logits.detach().softmax(1) + 1e-6
        shared = SHARE_TOLERANCE * torch.minimum(mix, self._reference_mix)
        drawn = torch.randint(len(self._points), (self.params.batch_size,), device=latent.device)
        ours = design * (responsibilities @ (shared / mix).clamp(max=1).T)
        ours = ours * self._is_near(latent.detach())[:, None]
        theirs = self._states[drawn] @ (shared / self._reference_mix).clamp(max=1).T
        theirs = theirs.expand(-1, design.shape[1])
        each = squared_mmd(
            rbf_kernel(torch.cat([latent, self._points[drawn]])),
            torch.cat([ours, torch.zeros_like(theirs)]),
            torch.cat([torch.zeros_like(ours), theirs]),
        )
        return each @ design.mean(0)

    def _is_near(self, latent: Tensor) -> Tensor:
        """Cells far from the reference may be a type that it lacks, and are not pulled in."""
        return self._distance(latent) <= self._usual_distance

    def _distance(self, latent: Tensor) -> Tensor:
        distances = torch.cdist(latent, self._points[:_SAMPLE_CELLS])
        return distances.topk(min(5, distances.shape[1]), largest=False).values[:, -1]


def _optimiser(module: QueryModule) -> Adam:
    """Freeze all that is the reference's, and train the rest."""
    library = (module.library_encoder, module.library_head, module.library_prior)
    groups = [
        Group([*module.encoder.parameters(), *module.latent_head.parameters()], _RATE, 0),
        Group(
            [module.batch_embedding, *(w for part in library for w in part.parameters())],
            3 * _RATE,
            0,
        ),
        Group([module.latent_prior.logits], 10 * _RATE, 0),
    ]
    if module.batch_effects is None:
        groups.append(Group([module.gene_offsets], 15 * _RATE, 0))
    trained = {weights for group in groups for weights in group.weights}
    for weights in module.parameters():
        weights.requires_grad = weights in trained
    return Adam(groups, clip=100.0, decoupled=True, beta2=0.99)
