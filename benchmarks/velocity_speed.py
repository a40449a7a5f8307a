"""Velocity in turns with scvi-tools, and its peak memory: python -m benchmarks.velocity_speed

The peer's training is scaled from a few epochs to the length of its kept complete run. It
trains on whichever is faster of one thread and all.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import torch

from benchmarks import cases, command, velocity, velovi
from cellweave import VELOVI
from cellweave.methods.velocity.params import VelocityParams
from cellweave.methods.velocity.preparation import prepare
from cellweave.methods.velocity.simulation import simulate_velocity

TIMED_EPOCHS = 4
STEP_CELLS, STEP_GENES, STEP_EPOCHS = 256, 1000, 3


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        work()
    return time.perf_counter() - start


def at_best_threads(measure: Callable[[], float]) -> float:
    times = []
    for threads in dict.fromkeys([1, torch.get_num_threads()]):
        torch.set_num_threads(threads)
        times.append(measure())
    return min(times)


def ours(cells: ad.AnnData, seed: int, **options: Any) -> VELOVI:
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells, seed=seed, **options)
    model.train(device="cpu")
    return model


def training(seed: int) -> tuple[float, float]:
    adata = velocity.load("pancreas", seed)
    cells, epochs = velovi.prepared(adata), velocity.peer_result("pancreas", 0)["epochs"]

    def peer() -> float:
        one, more = (velovi.trained(cells, seed, n)[1] for n in (1, 1 + TIMED_EPOCHS))
        return one + (more - one) * (epochs - 1) / TIMED_EPOCHS

    own_genes = prepare(adata, VelocityParams(), seed)[0]
    return seconds(partial(ours, own_genes, seed)), at_best_threads(peer)


def step(seed: int, **options: Any) -> tuple[float, float]:
    """Ten minibatches an epoch, with nothing held out."""
    rng = np.random.default_rng(seed)
    layers = {name: rng.random((10 * STEP_CELLS, STEP_GENES), np.float32) for name in ("Ms", "Mu")}
    cells = ad.AnnData(layers["Ms"], layers=layers)

    def peer() -> float:
        whole = {"train_size": 1.0, "early_stopping": False}
        one, more = (velovi.trained(cells, seed, n, **whole)[1] for n in (1, 1 + STEP_EPOCHS))
        return (more - one) / (10 * STEP_EPOCHS)

    shape = {"batch_size": STEP_CELLS, "validation_fraction": 0, "max_steps": 10 * STEP_EPOCHS}
    summary = ours(cells, seed, **shape, **options).training_summary
    return summary["seconds"] / summary["steps"], at_best_threads(peer)


def memory() -> None:
    parts = []
    for part in range(20):
        adata = simulate_velocity(
            25_000, 1000, depth=0.1, seed=velocity.FIRST_SEED, cells_seed=part
        )
        del adata.layers["true_velocity"]
        parts.append(adata)
    adata = ad.concat(parts, index_unique="-")
    parts.clear()
    print(
        "500,000 x 1,000: {:.0f} s, {:.2f} GB".format(
            *command.run_afresh("velocity", adata, **{"velocity.n_samples": 4})
        )
    )


def ratios() -> None:
    for name, compare, seeds in [
        ("training", training, cases.SEEDS),
        ("one step", step, cases.SEEDS),
        ("one step, preset=published", partial(step, preset="published"), cases.SEEDS[:1]),
    ]:
        own, peer = pd.DataFrame([compare(seed) for seed in seeds]).mean()
        print(f"{name}: {own:.3f} s against {peer:.3f} s, {peer / own:.1f}x", flush=True)


if __name__ == "__main__":
    ratios()
    memory()
