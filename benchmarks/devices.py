"""Fit and embed simulated cells on the CPU and on a GPU: python -m benchmarks.devices"""

import time

import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from cellweave import HVAE
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.training.device import choose_device


def main() -> None:
    print(f"torch {torch.__version__}, {torch.get_num_threads()} CPU threads")
    print("| Cells | Device | Steps | Fit and embed | ARI with the planted types |")
    for n_cells in (2000, 50_000):
        adata = simulate_batches(n_cells, 2000)
        HVAE.setup_anndata(adata, markers=adata.var_names[:60])
        for device in dict.fromkeys(["cpu", str(choose_device("auto"))]):
            HVAE(adata).train(device=device, max_steps=5)  # loads the device's kernels
            start = time.perf_counter()
            model = HVAE(adata)
            model.train(device=device)
            embedding = model.get_latent_representation()
            seconds = time.perf_counter() - start
            clusters = KMeans(6, n_init=4, random_state=0).fit_predict(embedding)
            summary = model.training_summary
            print(
                f"| {n_cells:,} | {summary['device']} | {summary['steps']} | {seconds:.1f} s | "
                f"{adjusted_rand_score(adata.obs['label'], clusters):.3f} |"
            )


if __name__ == "__main__":
    main()
