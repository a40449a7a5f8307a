"""The data that the benchmarks run on."""

import os
from pathlib import Path

import anndata as ad

from cellweave.methods.hvae.simulation import simulate_batches, simulate_wells

DATA = Path(os.environ.get("CELLWEAVE_TEST_DATA", "../shared/data"))
REAL = ["kang_ifnb", "kang_donors", "baron_species"]
# Each of these has types that only one batch holds.
LONE_TYPES = {"lone_type": ["type 6"], "kang_ifnb_lone": ["B", "B Activated", "NK"]}
ALL = [*REAL, "deep_wells", *LONE_TYPES]
# The batches that play new data, for label transfer and mapping.
HELD_OUT = {
    "kang_ifnb": ["STIM"],
    "kang_donors": ["donor1256", "donor1488"],
    "baron_species": ["mouse"],
}
SEEDS = (0, 1, 2)


def load(case: str, seed: int) -> ad.AnnData:
    """A real data set, or a simulation that is drawn afresh for each seed."""
    if case == "deep_wells":
        return simulate_wells(seed=100 + seed)
    if case == "lone_type":
        return simulate_batches(lone_type=True, seed=100 + seed)
    if case == "kang_ifnb_lone":
        adata = load("kang_ifnb", seed)
        only_in = (
            adata.obs["label"].astype(str).map({"B": "CTRL", "B Activated": "CTRL", "NK": "STIM"})
        )
        return adata[only_in.isna() | (only_in == adata.obs["batch"].astype(str))].copy()
    return ad.read_h5ad(DATA / f"{case}.h5ad")
