"""Models saved by a release open unchanged. Never regenerate these files or values."""

from pathlib import Path

import anndata as ad
import numpy as np

from cellweave import VELOVI


def test_format_1():
    moments = np.array([[0.1, 0.5, 0.9, 0.3] * 2, [0.7, 0.2, 0.4, 0.6] * 2])
    cells = ad.AnnData(layers={"Ms": moments, "Mu": moments[::-1]})
    cells.var_names = [f"gene{number}" for number in range(8)]
    model = VELOVI.load(Path(__file__).with_name("format_1.safetensors"), cells, device="cpu")
    latent = [[0.17411, 0.24152], [0.07201, 0.13169]]
    np.testing.assert_allclose(model.get_latent_representation(), latent, atol=1e-4)
    velocity = model.get_velocity(gene_list=["gene1", "gene2"], n_samples=5000)
    np.testing.assert_allclose(velocity, [[0.0252, -0.0553], [0.0273, -0.0548]], atol=1e-3)
