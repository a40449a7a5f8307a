"""The splicing model's accuracy, speed and memory: python -m benchmarks.splicing"""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import cases, command
from benchmarks.dense_splicing import dense_loss
from benchmarks.splicing_cases import chen, fitted, on_hidden_events, shuffled
from cellweave import SPLICEVI, read_junctions
from cellweave.data.junctions.layers import EVENT
from cellweave.graph.maps import principal_components
from cellweave.methods.splicing import evaluation
from cellweave.methods.splicing.objective import loss_terms
from cellweave.methods.splicing.pairs import Pairs
from cellweave.methods.splicing.simulation import simulate_splicing

FIRST_SEED = 400
STEP_CELLS = 512
WITHHELD_SHARE = 0.3


def quality() -> None:
    adata = chen()

    def weak(seed: int) -> dict[str, float]:
        cells = simulate_splicing(150, effect=0.3, changed_share=0.2, seed=FIRST_SEED + seed)
        return on_hidden_events(cells, seed)

    runs = {
        "hidden events": lambda seed: on_hidden_events(adata, seed),
        "the same, encoder=pairs": lambda seed: on_hidden_events(adata, seed, encoder="pairs"),
        "150 cells, weak structure": weak,
        "joint, motor cortex": joint,
        "all events": lambda seed: fitted(adata, seed)[1],
        "all events, shuffled": lambda seed: fitted(shuffled(adata, seed), seed)[1],
    }
    for name, run in runs.items():
        means = pd.DataFrame([run(seed) for seed in cases.SEEDS]).mean()
        print(name, means.round(4).to_dict(), flush=True)


def joint(seed: int) -> dict[str, float]:
    """On the motor cortex, with its plates as batches."""
    junctions = read_junctions(cases.DATA / "motor_cortex_junctions.h5ad")
    junctions = evaluation.by_event(junctions, np.arange(junctions.n_obs))
    genes, labels = cases.load("motor_cortex_genes", 0), junctions.obs["label"].to_numpy(str)

    def trained(reads: AnnData, expression: AnnData) -> SPLICEVI:
        SPLICEVI.setup_anndata(cells := SPLICEVI.pair(reads, expression), batch_key="batch")
        model = SPLICEVI(cells, seed=seed)
        model.train(device="cpu")
        return model

    visible, hidden = evaluation.hide_events(junctions, seed)
    errors = evaluation.hidden_errors(model := trained(visible, genes), model.adata, hidden)
    seen, asked = (psi_table(part, labels) for part in (visible, hidden))
    asked = asked[asked["reads"] >= errors["least_reads"]]
    guesses = asked.join(
        seen.groupby(["label", "junction"])["psi"].mean().rename("guess"), on=["label", "junction"]
    )["guess"]
    guesses = guesses.fillna(asked["junction"].map(seen.groupby("junction")["psi"].mean())).fillna(
        0.5
    )

    withheld = np.random.default_rng(seed).random(len(labels)) < WITHHELD_SHARE
    partial = trained(junctions, genes[junctions.obs_names[~withheld]].copy())
    psi = evaluation.centred_psi(junctions)[0]
    psi.data[:] = 1

    def transfer(points: np.ndarray) -> float:
        vote = KNeighborsClassifier(15).fit(points[~withheld], labels[~withheld])
        return vote.score(points[withheld], labels[withheld])

    return {
        "accuracy": evaluation.label_accuracy(
            trained(junctions, genes).get_latent_representation(), labels
        ),
        "rmse": errors["rmse"],
        "junction mean": errors["junction_mean_rmse"],
        "type mean": np.sqrt(np.square(guesses - asked["psi"]).mean()),
        "withheld accuracy": transfer(partial.get_latent_representation()),
        "observed events alone": transfer(principal_components(psi, seed, 10)),
    }


def psi_table(cells: AnnData, labels: np.ndarray) -> pd.DataFrame:
    pairs = Pairs.of(cells.X, pd.factorize(cells.var[EVENT])[0], torch.device("cpu"))
    columns = {"junction": pairs.junctions, "psi": pairs.psi, "reads": pairs.trials}
    return pd.DataFrame(columns | {"label": labels[pairs.cells.numpy()]})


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
