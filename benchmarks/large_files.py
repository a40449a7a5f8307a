"""Simulated files of any size, written a block at a time and sorted by batch."""

from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

from cellweave.io.markers import read_markers

# Of type 0.
RARE_SHARE = 1 / 5000
_BLOCK_CELLS = 5000
# These give about 700 non-zeros a cell among 20,000 genes.
_READS = 918
_POOL = 2**22


def write_counts(
    path: Path, n_cells: int, n_genes: int = 20_000, n_types: int = 12, n_batches: int = 8
) -> None:
    rng = np.random.default_rng(0)
    base = rng.normal(0, 1.9, n_genes)
    types = rng.normal(0, 1.5, (n_types, n_genes)) * (rng.random((n_types, n_genes)) < 0.05)
    shares = rng.dirichlet(np.full(n_types - 1, 3))
    labels = rng.choice(n_types, n_cells, p=[RARE_SHARE, *(1 - RARE_SHARE) * shares])
    batches = np.arange(n_cells) * n_batches // n_cells
    obs = pd.DataFrame(
        {
            "batch": pd.Categorical(batches).rename_categories("batch {}".format),
            "label": pd.Categorical(labels).rename_categories("type {}".format),
        },
        [f"cell{number}" for number in range(n_cells)],
    )
    markers = read_markers().names
    names = [*markers, *(f"gene{number}" for number in range(len(markers), n_genes))]
    ad.AnnData(obs=obs, var=pd.DataFrame(index=names)).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        empty = sparse.csr_matrix((0, n_genes), dtype=np.float32)
        write_elem(file, "X", empty, dataset_kwargs={"indptr_dtype": np.int64, "chunks": (2**18,)})
        for batch in range(n_batches):
            profiles = np.exp(base + types + rng.normal(0, 0.4, n_genes))
            # Reads are drawn from a pool of each type's transcripts, which is far quicker.
            pools = np.stack([_pool(profile, rng) for profile in profiles])
            own = labels[batches == batch]
            for block in np.array_split(own, -(-len(own) // _BLOCK_CELLS)):
                sparse_dataset(file["X"]).append(_cells(pools, block, n_genes, rng))


def _pool(profile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    copies = rng.multinomial(_POOL, profile / profile.sum())
    return np.repeat(np.arange(len(profile), dtype=np.int32), copies)


def _cells(
    pools: np.ndarray, types: np.ndarray, n_genes: int, rng: np.random.Generator
) -> sparse.csr_matrix:
    depths = (_READS * rng.lognormal(0, 0.3, len(types))).astype(int)
    places = np.repeat(np.arange(len(types)) * _POOL, depths)
    places = np.sort(places + rng.integers(_POOL, size=len(places))) % _POOL
    genes = pools[np.repeat(types, depths), places]
    entries = np.ones(len(genes), np.float32), genes, np.append(0, depths.cumsum())
    counts = sparse.csr_matrix(entries, (len(types), n_genes))
    counts.sum_duplicates()
    return counts
