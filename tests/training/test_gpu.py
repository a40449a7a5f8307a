"""A GPU's results against the CPU's. The models' own test_gpu.py files cover the rest."""

import numpy as np
import pytest
import torch

from benchmarks.gpu import MODELS
from cellweave import EDDISPLICE, VELOVI
from cellweave.methods.splicing.evaluation import label_accuracy
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.nn.mixture import Gaussian
from cellweave.training import stepping
from cellweave.training.device import seeded
from cellweave.training.graphs import Recorder
from cellweave.training.loaders import Loader, ResidentLoader
from cellweave.training.stepping import GraphStepper
from tests.training.variants import VARIANTS, loss_and_gradients, small_plan

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU"),
]

CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
# The two devices draw different random numbers.
NOISES = "dropout dropout_rate input_dropout input_noise hidden_share mmd_weight".split()


@pytest.mark.parametrize("loader", [Loader, ResidentLoader])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_loss_and_gradients_are_the_cpus(variant, loader, monkeypatch):
    monkeypatch.setattr(Gaussian, "sample", lambda self: self.mean)
    monkeypatch.setattr(torch.distributions.Dirichlet, "rsample", lambda self: self.mean)
    here, there = (small_plan(variant, d, **dict.fromkeys(NOISES, 0)) for d in (CPU, GPU))
    expected = loss_and_gradients(here.module, here.objective, np.arange(40))
    found = loss_and_gradients(there.module, loader(there.objective), np.arange(40))
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=1e-3, check_device=False)


def course(variant, loader, recorder=Recorder):
    plan = small_plan(variant, GPU, max_steps=100)
    stepper = GraphStepper(plan.optimiser, loader(plan.objective), recorder(GPU))
    with seeded(0, GPU):
        terms = [stepper(np.arange(16) + 4 * n, 2 * n, 0.1 / (1 + n)) for n in range(12)]
    return terms, stepper


@pytest.mark.parametrize("loader", [Loader, ResidentLoader])
@pytest.mark.parametrize("variant", VARIANTS)
def test_graphs_give_the_eager_steps(variant, loader, monkeypatch):
    found, stepper = course(variant, loader)
    assert stepper.graphs
    monkeypatch.setattr(stepping, "_MOST_GRAPHS", 0)
    torch.testing.assert_close(found, course(variant, loader)[0], rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_does_not_make_the_host_wait(name):
    _, stepper = course(name, ResidentLoader)
    torch.cuda.set_sync_debug_mode("error")
    try:
        # One shape that is recorded, and one that is new.
        assert stepper(np.arange(16), 1, 0.1).is_cuda and stepper(np.arange(17), 1, 0.1).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_planted_velocity_is_recovered_and_is_the_cpus(tmp_path):
    adata = simulate_velocity(600, 80, seed=5)
    cells = VELOVI.preprocess(adata)
    VELOVI.setup_anndata(cells)
    model = VELOVI(cells)
    model.train(device=str(GPU))
    model.save(tmp_path)
    velocity = model.get_velocity(n_samples=10)
    on_cpu = VELOVI.load(tmp_path, cells, device="cpu").get_velocity(n_samples=10)
    np.testing.assert_allclose(velocity, on_cpu, rtol=1e-3, atol=1e-3)
    dynamic = cells.var_names[cells.var["is_dynamic"]]
    assert velocity[dynamic].corrwith(adata.to_df("true_velocity")[dynamic]).median() > 0.9
    assert model.training_summary["peak_card_memory_mb"] > 0


@pytest.mark.parametrize("free_bytes", [0, 1e9], ids=["prefetched", "resident"])
def test_planted_splicing_is_recovered_and_is_the_cpus(free_bytes, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(stepping, "free_gpu_memory", lambda device: free_bytes)
    adata = simulate_splicing(300, 150, effect=2)
    EDDISPLICE.setup_anndata(adata)
    model = EDDISPLICE(adata, max_steps=150)
    model.train(device=str(GPU))
    assert "without CUDA graphs" not in caplog.text
    labels = adata.obs["label"].to_numpy(dtype=str)
    assert label_accuracy(model.get_latent_representation(), labels) > 0.9
    model.save(tmp_path)
    on_cpu = EDDISPLICE.load(tmp_path, adata, device="cpu")
    for method in (EDDISPLICE.get_latent_representation, EDDISPLICE.get_normalized_splicing):
        np.testing.assert_allclose(method(model), method(on_cpu), rtol=1e-3, atol=1e-3)


# Last, since a GPU that does not recover would fail the tests after it.
def test_training_goes_on_after_a_failed_recording(monkeypatch, caplog):
    class Broken(Recorder):
        def record(self, work):
            return super().record(lambda: work().cpu())

    found, stepper = course("hvae", ResidentLoader, Broken)
    assert not stepper.graphs and "without CUDA graphs" in caplog.text
    monkeypatch.setattr(stepping, "_MOST_GRAPHS", 0)
    torch.testing.assert_close(found, course("hvae", ResidentLoader)[0], rtol=2e-3, atol=1e-3)
