import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from cellweave import HVAE
from cellweave.methods.hvae.scores import batch_mixing
from cellweave.methods.hvae.simulation import simulate_batches

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU"),
]


@pytest.mark.parametrize("preset", [None, 1, 2])
def test_a_model_trained_on_the_card_gives_the_same_cells_on_the_cpu(small, tmp_path, preset):
    HVAE.setup_anndata(small)
    model = HVAE(small, preset=preset)
    model.train(max_steps=30)
    assert model.training_summary["device"] == torch.cuda.get_device_name()
    model.save(tmp_path / "model.safetensors")
    on_cpu = HVAE.load(tmp_path / "model.safetensors", small, device="cpu")
    for method in (HVAE.get_latent_representation, HVAE.get_normalized_expression):
        np.testing.assert_allclose(method(model), method(on_cpu), rtol=1e-4, atol=1e-4)


def test_the_card_recovers_planted_types():
    adata = simulate_batches(1200, 600, lone_type=True, seed=7)
    HVAE.setup_anndata(adata, markers=[])
    model = HVAE(adata)
    model.train(device="cuda")
    z = model.get_latent_representation()
    batches, labels = (adata.obs[key].to_numpy(str) for key in ("batch", "label"))
    assert adjusted_rand_score(labels, KMeans(6, n_init=10, random_state=0).fit_predict(z)) > 0.95
    assert batch_mixing(z, batches, labels) > 0.85
