"""Fit and embed in turns with scVI, so that both meet the same load: python -m benchmarks.speed

scVI trains for a few of its 400 default epochs, and that time is scaled up. Its fixed costs are
measured apart and counted once. It gets whichever is faster of one thread and all.
"""

import torch

from benchmarks import cases, measure, peers

DEFAULT_EPOCHS = 400
TIMED_EPOCHS = {"kang_ifnb": 12, "kang_donors": 4}


def main() -> None:
    all_threads = torch.get_num_threads()
    for case, epochs in TIMED_EPOCHS.items():
        adata = cases.load(case, 0)
        prepared = peers.variable_genes(adata)
        measure.fit(adata, 0, {"max_steps": 5})  # both load their kernels untimed
        peers.scvi(prepared, 0, 1)
        for seed in cases.SEEDS:
            estimates = []
            for threads in (1, all_threads):
                torch.set_num_threads(threads)
                one, more = (peers.scvi(prepared, seed, n)[1] for n in (1, 1 + epochs))
                estimates.append(one + (more - one) * (DEFAULT_EPOCHS - 1) / epochs)
            ours, theirs = measure.fit(adata, seed, {})[1], min(estimates)
            print(f"{case}: {ours:.1f} s against {theirs:.0f} s, {theirs / ours:.1f}x", flush=True)


if __name__ == "__main__":
    main()
