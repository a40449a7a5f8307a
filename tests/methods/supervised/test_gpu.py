import numpy as np
import pytest
import torch

from cellweave import SimCLR

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU"),
]


def test_a_model_trained_on_the_card_gives_the_same_labels_on_the_cpu(small, tmp_path):
    SimCLR.setup_anndata(small)
    model = SimCLR(small)
    model.train(device="cuda")
    model.save(tmp_path / "model.safetensors")
    on_cpu = SimCLR.load(tmp_path / "model.safetensors", small, device="cpu")
    assert np.mean(model.predict()["best_label"] == small.obs["label"].astype(str)) > 0.98
    np.testing.assert_allclose(model.predict(soft=True), on_cpu.predict(soft=True), atol=1e-3)
