"""Label training and mapping in turns with scvi-tools: python -m benchmarks.reference_speed

Each of the peer's stages runs for one epoch and for several, and is scaled to its full length, with
its fixed costs counted once. It gets whichever is faster of one thread and all.
"""

import time

import pandas as pd
import torch

from benchmarks import cases, mapping, scarches
from cellweave import SimCLR
from cellweave.methods.preprocess.cells import collect_cells
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.methods.supervised.evaluation import evaluate
from cellweave.methods.supervised.params import SupervisedParams

TIMED_EPOCHS = {"kang_ifnb": 20, "kang_donors": 5, "baron_species": 60}


def peer_seconds(case: str, seed: int) -> pd.Series:
    all_threads, estimates = torch.get_num_threads(), []
    full = pd.Series(scarches.EPOCHS)
    for threads in (1, all_threads):
        torch.set_num_threads(threads)
        one, more = (
            pd.Series(scarches.run(case, seed, dict.fromkeys(full.index, n))[0])
            .rename(lambda name: name.removesuffix(" seconds"))
            .loc[full.index]
            for n in (1, 1 + TIMED_EPOCHS[case])
        )
        estimates.append(one + (more - one) * (full - 1) / TIMED_EPOCHS[case])
    return pd.concat(estimates, axis=1).min(axis=1)


def our_seconds(case: str, seed: int) -> dict[str, float]:
    reference = scarches.split(case)[0]
    cells = collect_cells(reference, None, None, None, PreprocessParams())
    start = time.perf_counter()
    evaluate(cells, SupervisedParams(), seed, "cpu")
    tested = time.perf_counter()
    SimCLR.setup_anndata(reference)
    SimCLR(reference, seed=seed).train(device="cpu")
    end = time.perf_counter()
    return {"training": end - tested, "with test": end - start, **mapping.run(case, seed)[0]}


def main() -> None:
    our_seconds("baron_species", 0)  # both load their kernels untimed
    scarches.run("baron_species", 0, dict.fromkeys(scarches.EPOCHS, 1))
    for case in TIMED_EPOCHS:
        turns = [{**peer_seconds(case, seed), **our_seconds(case, seed)} for seed in cases.SEEDS]
        s = pd.DataFrame(turns).mean()
        for name, ours, theirs in [
            ("label training", s["training"], s["scvi"] + s["scanvi"]),
            ("the same, with the pipeline's test", s["with test"], s["scvi"] + s["scanvi"]),
            ("mapping", s["mapping"], s["scarches"]),
            ("reference and mapping", s["reference"] + s["mapping"], s["scvi"] + s["scarches"]),
        ]:
            print(
                f"{case}, {name}: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
