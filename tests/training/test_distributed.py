"""Real process groups on the CPU, with gloo on the loopback interface."""

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from cellweave import EDDISPLICE, HVAE, SPLICEVI, VELOVI, SimCLR, on_devices
from cellweave.core.errors import CellweaveError, InputError
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.nn.mixture import Gaussian
from cellweave.training.distributed import world
from cellweave.training.optimiser import Adam

# What the test's own process does by patching, for the worker to do as it starts.
NO_NOISE = "from cellweave.nn.mixture import Gaussian; Gaussian.sample = lambda self: self.mean"


def trained(kind, adata, **options):
    kind.setup_anndata(adata)
    model = kind(adata, **options)
    model.train(device="cpu")
    return model


@pytest.mark.slow
def test_two_ranks_give_one_processes_gradient(monkeypatch, tmp_path):
    """Without noise or the losses that compare cells, on minibatches that split unevenly."""
    (tmp_path / "sitecustomize.py").write_text(NO_NOISE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(Gaussian, "sample", lambda self: self.mean)
    gradients, step = [], Adam.step

    def recording(optimiser, rate):
        gradients.append(
            torch.cat([w.grad.flatten() for w in optimiser._state if w.grad is not None])
        )
        step(optimiser, rate)

    def first_gradients():
        gradients.clear()
        quiet = {"dropout": 0, "input_dropout": 0, "batch_mmd_weight": 0, "validation_fraction": 0}
        trained(HVAE, simulate_batches(101, 60), max_steps=1, **quiet)
        moments = VELOVI.preprocess(simulate_velocity(101, 30))
        trained(VELOVI, moments, max_steps=1, dropout_rate=0, flow_weight=0, validation_fraction=0)
        trained(EDDISPLICE, simulate_splicing(61, 30), max_steps=1, dropout_rate=0, hidden_share=0)
        paired = SPLICEVI.pair(simulate_splicing(61, 30), simulate_batches(50, 30))
        trained(SPLICEVI, paired, max_steps=1, dropout_rate=0, hidden_share=0)
        return list(gradients)

    monkeypatch.setattr(Adam, "step", recording)
    alone = first_gradients()
    with on_devices(2, "cpu"):
        assert world.size == 2
        together = first_gradients()
    assert len(alone) == 4
    for ours, expected in zip(together, alone, strict=True):
        assert 0 < (ours - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.slow
def test_two_ranks_reach_one_processes_quality():
    def quality():
        adata, reads = simulate_batches(600, 200, n_types=4), simulate_splicing(300, 250)
        moments = VELOVI.preprocess(simulate_velocity(300, 40))
        velocity = trained(VELOVI, moments, max_steps=150).get_velocity().to_numpy()
        truth = simulate_velocity(300, 40)[:, moments.var_names].layers["true_velocity"]
        moving = np.ptp(truth, axis=0) > 0
        known = adata.obs["batch"] != "batch 1"
        labels = trained(SimCLR, adata[known].copy(), max_steps=60).predict(adata[~known].copy())
        scores = [
            np.median(
                [
                    np.corrcoef(v, t)[0, 1]
                    for v, t in zip(velocity.T[moving], truth.T[moving], strict=True)
                ]
            ),
            np.mean(labels["best_label"] == adata.obs["label"][~known].astype(str)),
        ]
        for kind, cells in [(HVAE, adata), (EDDISPLICE, reads)]:
            embedding = trained(kind, cells, max_steps=150).get_latent_representation()
            clusters = KMeans(cells.obs["label"].nunique(), n_init=4, random_state=0)
            scores.append(adjusted_rand_score(cells.obs["label"], clusters.fit_predict(embedding)))
        return np.array(scores)

    alone = quality()
    with on_devices(2, "cpu"):
        together = quality()
    assert alone.min() > 0.8
    np.testing.assert_allclose(together, alone, atol=0.04)


def test_a_worker_that_dies_as_it_starts_is_reported(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(CellweaveError, match="was lost"), on_devices(2, "cpu"):
        pass


def test_more_cards_than_there_are_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="needs CUDA GPUs 0 to 1"), on_devices(2):
        pass
