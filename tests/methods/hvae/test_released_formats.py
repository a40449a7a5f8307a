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


def test_format_1_maps_new_batches_as_it_did():
    cells = ad.AnnData(np.arange(600).reshape(30, 20) ** 2 % 11)
    cells.obs["batch"] = "new"
    cells.var_names = [f"gene{number}" for number in range(20)]
    model = HVAE.load(Path(__file__).with_name("format_1.safetensors"), device="cpu")
    mapped = model.map_query(cells, reference_embedding=np.sin(np.arange(80)).reshape(40, 2))
    expected = [[-0.0881, 0.2369], [-0.3426, 0.4824]]
    np.testing.assert_allclose(mapped.embedding[:2], expected, atol=1e-3)
