import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData

from cellweave.data.count_checks import cell_totals
from cellweave.data.dispersions import cell_ranger_dispersions, seurat_dispersions
from cellweave.data.genes import log_normalised
from cellweave.methods.hvae.simulation import simulate_batches


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("n_cells", [12, 400])
@pytest.mark.parametrize(
    ("flavor", "ours"), [("cell_ranger", cell_ranger_dispersions), ("seurat", seurat_dispersions)]
)
def test_dispersions_are_scanpys(flavor, ours, n_cells):
    counts = simulate_batches(n_cells, 300).X.astype(np.float32)
    counts.data[counts.indices == 0] = 0  # a gene without counts
    counts.data[counts.indices == 1] += 5000  # and one that is alone in its range
    logs = log_normalised(counts, cell_totals(counts))
    theirs = sc.pp.highly_variable_genes(AnnData(logs), flavor=flavor, out=True)
    np.testing.assert_allclose(ours(logs), theirs["dispersions_norm"], rtol=1e-9, atol=1e-9)
