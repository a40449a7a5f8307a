"""Models saved by a release open unchanged. Never regenerate these files or values."""

from pathlib import Path

import anndata as ad
import numpy as np

from cellweave import HVAE


def test_format_1():
    cells = ad.AnnData(np.arange(40).reshape(2, 20) % 7)
    cells.obs["batch"] = ["batch 1", "batch 2"]
    cells.var_names = [f"gene{number}" for number in range(20)]
    model = HVAE.load(Path(__file__).with_name("format_1.safetensors"), cells, device="cpu")
    np.testing.assert_allclose(
        model.get_latent_representation(), [[-0.10188, 0.29653], [-0.36786, -0.07202]], atol=1e-4
    )
    np.testing.assert_allclose(
        model.get_normalized_expression()["gene3"], [6674.18, 6745.79], rtol=1e-3
    )
