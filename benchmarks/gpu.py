"""Each model's training step against a plain eager one: PYTHONPATH=src python -m benchmarks.gpu

This needs only torch, NumPy, SciPy and safetensors. The cells are random, and the options are
those in conf/base.
"""

import argparse
import time
from ast import literal_eval
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from cellweave.methods.hvae.fitting import plan_hvae
from cellweave.methods.hvae.module import HVAEModule
from cellweave.methods.hvae.sharing import MMDWeights
from cellweave.methods.splicing.fitting import plan_eddisplice, start_from_data
from cellweave.methods.splicing.joint_module import JointModule
from cellweave.methods.splicing.module import SplicingModule
from cellweave.methods.splicing.reads import Reads
from cellweave.methods.supervised.fitting import plan_simclr
from cellweave.methods.supervised.module import SimCLRModule
from cellweave.methods.velocity.fitting import plan_velovi
from cellweave.methods.velocity.module import VELOVIModule
from cellweave.methods.velocity.moment_table import MomentTable
from cellweave.training.device import choose_device, device_name, seeded
from cellweave.training.graphs import Recorder
from cellweave.training.loaders import Loader, ResidentLoader
from cellweave.training.loop import Plan
from cellweave.training.stepping import GraphStepper, Stepper

Step = Callable[[np.ndarray, int, float], torch.Tensor]

TARGET = 5
_CONF = Path(__file__).parents[1] / "conf" / "base"
_WORDS = {"null": None, "true": True, "false": False}
_GROUPS = 4
_ROUNDS = 3


def defaults(pipeline: str, **changes: Any) -> Any:
    values = {}
    pipeline = pipeline.replace("splicevi", "splice_vae")
    for line in (_CONF / f"parameters_{pipeline}.yml").read_text().splitlines():
        name, _, text = (part.strip() for part in line.partition("#")[0].partition(":"))
        if text:
            values[name] = _WORDS.get(text, text) if text[0].isalpha() else literal_eval(text)
    values |= changes
    return SimpleNamespace(**values, is_published=values.get("formulation") == "published")


def random_counts(n_cells: int, n_features: int, filled: float) -> sparse.csr_matrix:
    """Cells differ in depth, so that minibatches differ in size as real ones do."""
    rng = np.random.default_rng(0)
    depths = rng.lognormal(np.log(filled), 0.4, n_cells)
    columns = [np.flatnonzero(rng.random(n_features) < depth) for depth in depths]
    starts = np.cumsum([0, *map(len, columns)])
    values = rng.geometric(0.4, starts[-1]).astype(np.float32)
    return sparse.csr_matrix((values, np.concatenate(columns), starts), (n_cells, n_features))


def hvae(params: Any, n_cells: int, n_genes: int, device: torch.device) -> Plan:
    counts, batches = random_counts(n_cells, n_genes, 0.15), np.arange(n_cells) % _GROUPS
    markers = np.arange(min(60, n_genes))
    module = HVAEModule(n_genes, _GROUPS, len(markers), params)
    module.start_from_data(counts, batches)
    # The batches are halved, and each half again. All their states are shared.
    sides = np.array([[1, 1, 0], [1, -1, 0], [-1, 0, 1], [-1, 0, -1]], np.float32)
    mmd_weights = (
        MMDWeights(batches, sides, np.ones(3, np.float32)) if params.alignment == "tested" else None
    )
    return plan_hvae(module.to(device), counts, batches, markers, params, 0, mmd_weights)


def supervised(params: Any, n_cells: int, n_genes: int, device: torch.device) -> Plan:
    counts, classes = random_counts(n_cells, n_genes, 0.3), np.arange(n_cells) % _GROUPS
    module = SimCLRModule(n_genes, _GROUPS, 1, params).to(device)
    return plan_simclr(module, counts, classes, np.random.default_rng(0))


def velocity(params: Any, n_cells: int, n_genes: int, device: torch.device) -> Plan:
    rng, module = np.random.default_rng(0), VELOVIModule(n_genes, params)
    table = MomentTable(module, *rng.random((2, n_cells, n_genes), np.float32), np.arange(n_genes))
    module.start_from_data(table[np.arange(min(n_cells, 2000))], None)
    module.to(device)
    flow = [
        rng.normal(0, 0.5, shape).astype(np.float32) for shape in [(n_cells, 20), (20, n_genes)]
    ]
    return plan_velovi(table, flow, params, 0)


def splice_vae(
    params: Any, n_cells: int, n_junctions: int, device: torch.device, n_genes: int = 0
) -> Plan:
    counts, cells = random_counts(n_cells, n_junctions, 0.04), np.arange(n_cells)
    sizes = torch.arange(n_junctions) * 2 // 5, _GROUPS, 0
    module = JointModule(*sizes, n_genes, params) if n_genes else SplicingModule(*sizes, params)
    covariates = 1 + cells[:, None] % _GROUPS, np.empty((n_cells, 0), np.float32)
    reads = Reads(module, counts, np.arange(n_junctions), *covariates, (params.reserved_share, 1))
    if n_genes:
        reads = replace(reads, genes=random_counts(n_cells, n_genes, 0.3))
    start_from_data(reads, cells[:200], 0)
    module.to(device)
    return plan_eddisplice(reads, (cells, cells[:0]), params, 0)


def splicevi(params: Any, n_cells: int, n_junctions: int, device: torch.device) -> Plan:
    return splice_vae(params, n_cells, n_junctions, device, n_genes=n_junctions // 10)


# With a usual number of features.
MODELS = {
    "hvae": (hvae, 2000),
    "supervised": (supervised, 500),
    "velocity": (velocity, 1000),
    "splice_vae": (splice_vae, 20_000),
    "splicevi": (splicevi, 20_000),
}


def new_plan(
    name: str, n_cells: int, device: torch.device, n_features: int = 0, **changes: Any
) -> Plan:
    """The starting weights are the same on every device."""
    build, usual = MODELS[name]
    with seeded(0, torch.device("cpu")):
        plan = build(defaults(name, **changes), n_cells, n_features or usual, device)
    plan.module.train()
    return plan


def plain(plan: Plan) -> Step:
    """Slices and copies each minibatch, and uses torch's Adam as it comes, with no graph."""
    ours = plan.optimiser
    groups = [{"params": g.weights, "weight_decay": g.weight_decay} for g in ours.groups]
    kind = torch.optim.AdamW if ours.decoupled else torch.optim.Adam
    optimiser = kind(groups, betas=(0.9, ours.beta2), eps=ours.eps)

    def step(cells: np.ndarray, number: int, rate_factor: float) -> torch.Tensor:
        for theirs, group in zip(optimiser.param_groups, ours.groups, strict=True):
            theirs["lr"] = group.rate * rate_factor
        loss = plan.objective(cells, number)["loss"]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plan.module.parameters(), ours.clip)
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    return step


def replayed(loader: type[Loader]) -> Callable[[Plan], Step]:
    return lambda plan: GraphStepper(
        plan.optimiser, loader(plan.objective), Recorder(plan.objective.device)
    )


def milliseconds(plan: Plan, step: Step, n_steps: int) -> float:
    """A step's time in the median round, after one round that warms up and records."""
    times = []
    for _ in range(1 + _ROUNDS):
        started = time.perf_counter()
        for _ in range(n_steps):
            # Always step 1: what happens at one step only is not a step's cost.
            terms = step(next(plan.data.minibatches), 1, 0.1)
        # Reading this waits for the GPU.
        if not terms.isfinite().all():
            raise SystemExit("The loss is not finite.")
        times.append(time.perf_counter() - started)
    if isinstance(step, GraphStepper) and not step.graphs:
        raise SystemExit("No step was recorded. Raise --steps, or see the warning above.")
    return 1000 * float(np.median(times[1:])) / n_steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cells", type=int, default=20_000)
    parser.add_argument("--features", type=int, default=0, help="a usual number, if not given")
    parser.add_argument("--steps", type=int, help="in a round: 200 on a GPU, otherwise 10")
    options = parser.parse_args()
    device = choose_device(options.device)
    print(f"torch {torch.__version__} on {device_name(device)}, {options.cells:,} cells")
    if on_gpu := device.type == "cuda":
        print(f"The target is {TARGET}x, with the data on the GPU.")
        ways = {"Data on the GPU": replayed(ResidentLoader), "Data prefetched": replayed(Loader)}
    else:
        print(
            f"This is not a CUDA GPU: there are no graphs, and the {TARGET}x target is not tested."
        )
        ways = {"cellweave": lambda plan: Stepper(plan.optimiser, plan.objective)}
    print(f"\n| Model | Plain eager | {' | '.join(ways)} |\n{'|---' * (2 + len(ways))}|")
    for name in MODELS:
        times = []
        for way in (plain, *ways.values()):
            plan = new_plan(name, options.cells, device, options.features)
            times.append(milliseconds(plan, way(plan), options.steps or (200 if on_gpu else 10)))
        ours = " | ".join(f"{ms:.2f} ms, {times[0] / ms:.1f}x" for ms in times[1:])
        print(f"| {name} | {times[0]:.2f} ms | {ours} |", flush=True)


if __name__ == "__main__":
    main()
