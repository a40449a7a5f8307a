"""Models saved by a release open unchanged. Never regenerate these files or values."""

from pathlib import Path

import anndata as ad
import numpy as np

from cellweave import SimCLR


def test_format_1():
    cells = ad.AnnData(np.array([[7, 1, 2] * 7, [1, 2, 5] * 7])[:, :20])
    cells.obs["batch"] = ["batch 1", "new"]
    cells.var_names = [f"gene{number}" for number in range(20)]
    model = SimCLR.load(Path(__file__).with_name("format_1.safetensors"), cells, device="cpu")
    np.testing.assert_allclose(
        model.get_latent_representation(), [[-0.62514, 0.37699], [-0.23754, -1.16012]], atol=1e-4
    )
    table = model.predict()
    assert table["label"].tolist() == ["type 0", "type 2"]
    np.testing.assert_allclose(table["confidence"], [0.99738, 0.99128], atol=1e-4)
