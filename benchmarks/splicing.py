"""The splicing model's accuracy, speed and memory: python -m benchmarks.splicing"""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from benchmarks import cases, command
from benchmarks.dense_splicing import dense_loss
from benchmarks.splicing_cases import chen, fitted, on_hidden_events, shuffled
from cellweave.methods.splicing.objective import loss_terms
from cellweave.methods.splicing.simulation import simulate_splicing

FIRST_SEED = 400
STEP_CELLS = 512


def quality() -> None:
    adata = chen()

    def weak(seed: int) -> dict[str, float]:
        cells = simulate_splicing(150, effect=0.3, changed_share=0.2, seed=FIRST_SEED + seed)
        return on_hidden_events(cells, seed)

    runs = {
        "hidden events": lambda seed: on_hidden_events(adata, seed),
        "the same, encoder=pairs": lambda seed: on_hidden_events(adata, seed, encoder="pairs"),
        "150 cells, weak structure": weak,
        "all events": lambda seed: fitted(adata, seed)[1],
        "all events, shuffled": lambda seed: fitted(shuffled(adata, seed), seed)[1],
    }
    for name, run in runs.items():
        means = pd.DataFrame([run(seed) for seed in cases.SEEDS]).mean()
        print(name, means.round(4).to_dict(), flush=True)


def step() -> None:
    """Forward and backward, on 512 cells and about 20,000 junctions."""
    adata = simulate_splicing(STEP_CELLS, 8000, observed=0.1, seed=FIRST_SEED)
    model, rows = fitted(adata, 0, max_steps=1)[0], np.arange(STEP_CELLS)
    module, reads, k = (
        model.module.train(),
        model._reads(None),
        torch.tensor(adata.X.toarray()).float(),
    )

    def seconds(loss: Callable[[np.ndarray], torch.Tensor], parts: int = 1) -> float:
        start = time.perf_counter()
        for part in np.array_split(rows, parts):
            loss(part).backward()
        return time.perf_counter() - start

    def ours(part: np.ndarray) -> torch.Tensor:
        return loss_terms(module, *reads[part], model.params, 1, STEP_CELLS)["loss"]

    def dense(part: np.ndarray) -> torch.Tensor:
        return dense_loss(module, k[part], STEP_CELLS)

    own, same = np.median([(seconds(ours), seconds(dense)) for _ in range(5)], axis=0)
    module.params = model.params.model_copy(update={"encoder": "pairs"})
    plain = seconds(dense, 32)  # whole, it would need over 10 GB
    print(f"step: {own:.3f} s; dense with knots {same:.2f} s, {same / own:.1f}x")
    print(f"dense with h at every pair {plain:.1f} s, {plain / own:.0f}x", flush=True)


def memory() -> None:
    adata = simulate_splicing(20_000, 32_000, observed=0.1, seed=FIRST_SEED)
    cost = command.run_afresh("splice_vae", adata, sample_key="sample")
    print("20,000 x 80,000: {:.0f} s, {:.2f} GB".format(*cost), flush=True)


if __name__ == "__main__":
    quality()
    step()
    memory()
