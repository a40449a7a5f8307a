"""Starting an EDDISPLICE from the data, and setting up its training loop."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy import linalg, sparse
from torch.nn.functional import normalize

from cellweave.core.errors import InputError
from cellweave.methods.splicing.joint_module import JointModule
from cellweave.methods.splicing.likelihoods import log_likelihood
from cellweave.methods.splicing.module import SplicingModule
from cellweave.methods.splicing.objective import loss_terms
from cellweave.methods.splicing.reads import Reads, cells_holding
from cellweave.training.device import seeded
from cellweave.training.distributed import shared
from cellweave.training.loop import Data, Outcome, Plan, fit
from cellweave.training.minibatches import chunks, planned_steps, shuffled
from cellweave.training.objective import StagedObjective
from cellweave.training.optimiser import Adam, Group
from cellweave.training.peer_arguments import Split
from cellweave.training.schedule import Plateau, Schedule

if TYPE_CHECKING:
    from cellweave.methods.splicing.params import EDDISPLICEParams

_CHECKS = 20
_GENE_CELLS = 5000
_JOINT_STEPS = 2
_WARM_UP_SHARE = 0.3
_SVD_READS, _CALIBRATION_READS = 60_000_000, 10_000_000
_SVD_WORK, _SPARE_AXES = 400_000_000, 16


def step_budget(n_cells: int) -> int:
    """200 steps up to 500 cells, 880 for 20,000 and 4,200 for a million."""
    return max(200, round(16.7 * n_cells**0.4))


def split_cells(n_cells: int, params: "EDDISPLICEParams", rng: np.random.Generator) -> Split:
    """As in scvi-tools, cells beyond ``train_size`` and ``validation_size`` are not used."""
    order = rng.permutation(n_cells) if params.shuffle_set_split else np.arange(n_cells)
    held_share = params.validation_size
    if held_share is None:
        held_share = 1 - (params.train_size or 1)
    if held_share + (params.train_size or 0) > 1 + 1e-9:
        raise InputError("train_size and validation_size add up to more than 1.")
    n_held = min(round(held_share * n_cells), n_cells - 1)
    return order[n_held:][: math.ceil((params.train_size or 1) * n_cells)], order[:n_held]


@torch.no_grad()
def start_from_data(reads: Reads, rows: np.ndarray, seed: int) -> None:
    """The population's PSI sets the intercepts, and an SVD of what is left the junctions' codes."""
    module, n_junctions = reads.module, len(reads.columns)
    sums, sizes = (torch.zeros_like(module.population) for _ in range(2))
    for pairs, _ in reads.in_chunks(rows):
        weights = module.reliability(pairs)
        sums.scatter_add_(0, pairs.junctions, weights * pairs.psi)
        sizes.scatter_add_(0, pairs.junctions, weights)
    even = 1 / torch.bincount(module.events)[module.events].clamp(min=2)
    module.population.copy_((sums + even / 2) / (sizes + 1 / 2))
    is_softmax = module.params.splice_likelihood == "dirichlet_multinomial"
    module.intercepts.copy_(module.population.log() if is_softmax else module.population.logit())
    if isinstance(module, JointModule):
        _start_genes(module, reads, rows, seed)
    if not module.params.initialize_embeddings_from_pca:
        return

    rng, params = np.random.default_rng(seed), module.params
    sample = rng.permutation(rows)[: max(100, cells_holding(reads.counts, _SVD_READS))]
    parts = [p.matrix(module.profiles(p), n_junctions) for p, _ in reads.in_chunks(sample)]
    axes, spreads = _leading_axes(parts, max(params.code_dim, params.latent_dim), rng)
    # A junction that the sample says nothing about keeps its random code.
    codes = torch.from_numpy(axes * spreads)[:, : params.code_dim]
    module.codes.copy_(normalize(codes + 1e-9 * module.codes.cpu()))
    if isinstance(module, JointModule):  # whose z follows the genes' axes
        return
    typical = np.sqrt(np.square(spreads[: params.latent_dim]).mean()) + 1e-6
    module.axes.copy_(torch.from_numpy(axes[:, : params.latent_dim] / typical))


def _start_genes(module: JointModule, reads: Reads, rows: np.ndarray, seed: int) -> None:
    """The average cell sets the decoder's intercepts, and principal components the first z."""
    assert reads.genes is not None
    rng = np.random.default_rng(seed)
    sample = rng.permutation(rows[reads.genes.getnnz(axis=1)[rows] > 0])[:_GENE_CELLS]
    counts = torch.from_numpy(reads.genes[np.sort(sample)].toarray()).to(module.device)
    logs = module.log_expression(counts)
    module.gene_centre.copy_(logs.mean(0))
    module.gene_scale.copy_(logs.var(0).mean().clamp(min=1e-8).sqrt())
    module.get_parameter("gene_decoder.1.bias").copy_((logs.expm1().mean(0) + 1e-3).log())
    if module.params.svd_shortcut:
        centred = (logs - module.gene_centre).cpu().numpy()
        axes, spreads = _leading_axes([centred], module.params.latent_dim, rng)
        module.gene_axes.copy_(torch.from_numpy(axes / (np.sqrt(np.square(spreads).mean()) + 1e-6)))


def _leading_axes(
    parts: list[sparse.csr_matrix | np.ndarray], rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A truncated SVD by subspace iteration, which spares a copy of the stacked ``parts``."""
    axes = rng.standard_normal((parts[0].shape[1], rank + _SPARE_AXES), np.float32)
    # Few cells have a flat spectrum, and need the most passes.
    for _ in range(np.clip(_SVD_WORK // (1 + sum(part.size for part in parts)), 4, 25)):
        image = np.zeros_like(axes)
        for part in parts:
            image += part.T @ (part @ axes)
        try:
            axes, squares, _ = np.linalg.svd(image, full_matrices=False)
        except np.linalg.LinAlgError:  # the quick method can fail where most cells are identical
            axes, squares, _ = linalg.svd(image, full_matrices=False, lapack_driver="gesvd")
    spreads = np.sqrt(squares / sum(part.shape[0] for part in parts))
    # There may be fewer junctions than axes.
    return np.pad(axes, [(0, 0), (0, rank)])[:, :rank], np.pad(spreads, (0, rank))[:rank]


@shared
def fit_eddisplice(reads: Reads, split: Split, params: "EDDISPLICEParams", seed: int) -> Outcome:
    with seeded(seed, reads.module.device):
        return fit(*plan_eddisplice(reads, split, params, seed))


def plan_eddisplice(reads: Reads, split: Split, params: "EDDISPLICEParams", seed: int) -> Plan:
    module, (training, held_out) = reads.module, split
    per_epoch = math.ceil(len(training) / params.batch_size)
    budget = step_budget(len(reads)) * (1 if reads.genes is None else _JOINT_STEPS)
    steps = planned_steps(params.max_epochs, params.max_steps, per_epoch, budget)
    warm_up = round(_WARM_UP_SHARE * steps)
    if params.n_steps_kl_warmup is not None:
        warm_up = params.n_steps_kl_warmup
    elif params.n_epochs_kl_warmup is not None:
        warm_up = params.n_epochs_kl_warmup * per_epoch

    objective = StagedObjective(
        module.device,
        len(reads),
        read=reads.on_host,
        assemble=reads.assemble,
        fetch=reads.__getitem__,
        loss=lambda pairs, covariates, annealed: loss_terms(
            module, pairs, covariates, params, annealed, len(training)
        ),
        factors=lambda step: [min(1, step / warm_up) if warm_up else 1],
    )
    plateau = None
    if params.reduce_lr_on_plateau:
        least = params.lr_min / params.lr
        plateau = Plateau(params.lr_factor, params.lr_patience, params.lr_threshold, least)
    # Patience is counted in checks, which are epochs wherever there is something to watch.
    epochs = params.check_val_every_n_epoch or int(bool(len(held_out) or plateau))
    schedule = Schedule(
        steps=steps,
        steps_per_epoch=per_epoch,
        check_every=epochs * per_epoch or math.ceil(steps / _CHECKS),
        settled_at=warm_up,
        patience=params.early_stopping_patience if params.early_stopping else steps,
        decay=params.lr_schedule,
        keep_best=params.save_best,
        plateau=plateau,
    )
    rng, size = np.random.default_rng(seed), params.batch_size
    causes = (
        reads.counts,
        reads.columns,
        reads.categories,
        reads.numbers,
        module.events,
        reads.genes,
    )
    data = Data(
        shuffled(training, size, rng), rng, chunks(held_out, size), (*causes, training, params)
    )
    return Plan(module, _optimiser(module, params), objective, data, schedule)


@torch.no_grad()
def rescale_decoder(known: Reads, reserved: Reads, rows: np.ndarray) -> float:
    """Scale the loadings by what best predicts events that training never saw.

    With weak structure they mostly fit noise; with strong structure the ridge holds them back.
    """
    module, kind = known.module, known.module.params.splice_likelihood
    rows = rows[: max(100, cells_holding(known.counts, _CALIBRATION_READS))]
    z = module.latent(torch.cat([module.encode(*c).mean for c in known.in_chunks(rows)]))
    (pairs, covariates), centre = reserved[rows], z.mean(0)

    def fit_at(scale: float) -> float:
        logits = module.logits_at(pairs, centre + scale * (z - centre), covariates)
        return log_likelihood(kind, pairs, logits, module.concentrations).item()

    scale = max((n / 10 for n in range(21)), key=fit_at)
    loadings = module.loadings[:, : len(centre)]
    module.intercepts.add_((1 - scale) * loadings @ module.standardised(centre))
    loadings *= scale
    return scale


def _optimiser(module: SplicingModule, params: "EDDISPLICEParams") -> Adam:
    networks = [weights for child in module.children() for weights in child.parameters()]
    groups = [
        Group(networks, params.lr, params.weight_decay),
        Group([module.codes], params.lr, 0),
        Group([module.loadings, module.intercepts, module.offsets], 3 * params.lr, 0),
    ]
    if isinstance(module, JointModule):
        own = [module.bridges, module.gene_offsets, module.log_shape]
        groups.append(Group(own, 3 * params.lr, 0))
    if params.learn_concentration and params.splice_likelihood != "binomial":
        groups.append(Group([module.log_concentration], 10 * params.lr, 0))
    return Adam(groups, clip=math.inf, decoupled=True, beta2=0.99, eps=params.eps)
