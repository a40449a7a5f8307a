"""Models saved by a release open unchanged. Never regenerate these files or values."""

from pathlib import Path

import anndata as ad
import numpy as np

from cellweave import EDDISPLICE


def test_format_1():
    cells = ad.AnnData(np.arange(15) % np.array([[4], [3]]))
    cells.obs["sample"], cells.var["event_id"] = ["sample 4", "new"], "any"
    cells.var_names = [f"j{number}" for number in range(15)]
    model = EDDISPLICE.load(Path(__file__).with_name("format_1.safetensors"), cells, device="cpu")
    latent = [[0.22105, -0.41863], [0.2013, -0.24656]]
    np.testing.assert_allclose(model.get_latent_representation(), latent, atol=1e-4)
    psi = [[0.02358, 0.13044, 0.43145], [0.02376, 0.32639, 0.3546]]
    np.testing.assert_allclose(model.get_posterior_splicing().iloc[:, :3], psi, atol=1e-4)
