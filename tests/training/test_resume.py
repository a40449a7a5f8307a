"""Training that is cut off, and goes on from its saved state."""

import errno
import logging
from pathlib import Path

import numpy as np
import pytest

from cellweave import EDDISPLICE, HVAE, SPLICEVI, VELOVI, SimCLR, resumable
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.training import resume
from cellweave.training.optimiser import Adam


def weights(kind, adata, **options):
    kind.setup_anndata(adata)
    model = kind(adata)
    model.train(device="cpu", **options)
    checkpoint = model.to_checkpoint()
    return checkpoint.tensors, checkpoint.metadata["history"]


def batches(**options):
    return simulate_batches(240, 100, n_types=3, n_batches=2, **options)


def mapped():
    model = HVAE.load(Path(__file__).parents[1] / "methods/hvae/format_1.safetensors", device="cpu")
    query = simulate_batches(100, len(model.genes), n_types=3, n_batches=2)
    query.var_names, query.obs["batch"] = model.genes, "new"
    return model.map_query(query, max_steps=30).embedding


WATCHED = {"early_stopping": True, "reduce_lr_on_plateau": True, "lr_patience": 1, "max_steps": 30}
FITS = {
    "hvae": lambda: weights(HVAE, batches(), max_steps=45, batch_size=64),
    "hvae by domain": lambda: weights(HVAE, batches(), max_steps=30, sampler="domain"),
    "mapping": mapped,
    "supervised": lambda: weights(SimCLR, batches(), max_steps=12, classifier_epochs=2),
    "velocity": lambda: weights(
        VELOVI, VELOVI.preprocess(simulate_velocity(150, 40)), max_steps=30
    ),
    "splicing": lambda: weights(EDDISPLICE, simulate_splicing(80, 40), **WATCHED),
    "joint": lambda: weights(
        SPLICEVI, SPLICEVI.pair(simulate_splicing(80, 40), simulate_batches(70, 30)), **WATCHED
    ),
}


@pytest.fixture
def steps(monkeypatch):
    """Saves at every step, counts the steps, and cuts training off after ``steps.most``."""

    def counted(optimiser, rate):
        if counted.taken >= counted.most:
            raise KeyboardInterrupt
        counted.taken += 1
        step(optimiser, rate)

    step, counted.taken, counted.most = Adam.step, 0, np.inf
    monkeypatch.setattr(Adam, "step", counted)
    monkeypatch.setattr(resume, "SAVE_SECONDS", 0)
    monkeypatch.setattr(resume, "_MOST_COST", np.inf)
    return counted


def cut_off(fit, folder, steps, most):
    steps.most = most
    with pytest.raises(KeyboardInterrupt), resumable(folder):
        fit()
    steps.most = np.inf


@pytest.mark.parametrize("name", FITS)
def test_a_resumed_fit_ends_as_an_unbroken_one_and_repeats_no_step(name, steps, tmp_path):
    unbroken = FITS[name]()
    total, steps.taken = steps.taken, 0
    for most in (3, total // 2, total - 1):
        cut_off(FITS[name], tmp_path / "state", steps, most)
    with resumable(tmp_path / "state"):
        np.testing.assert_equal(FITS[name](), unbroken)
    assert steps.taken == total
    assert not (tmp_path / "state").exists()


def test_a_finished_fit_is_kept_until_the_block_ends(steps, tmp_path):
    with pytest.raises(OSError, match="disk"), resumable(tmp_path):
        first = FITS["hvae"]()
        raise OSError("disk")
    (tmp_path / "notes.txt").touch()
    with resumable(tmp_path):
        np.testing.assert_equal(FITS["hvae"](), first)
    assert steps.taken == 45
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("change", ["counts", "option", "damage"])
def test_a_change_starts_afresh_and_says_so(change, steps, tmp_path, caplog):
    adata, options = batches(), {"max_steps": 10}
    cut_off(lambda: weights(HVAE, adata, **options), tmp_path, steps, 5)
    if change == "counts":
        # Swapping two cells of a batch leaves the starting weights as they were.
        order, (first, second) = np.arange(240), np.flatnonzero(adata.obs["batch"] == "batch 1")[:2]
        order[[first, second]] = second, first
        adata.X = adata.X[order]
    elif change == "option":
        options["learning_rate"] = 0.001
    else:
        (state,) = tmp_path.iterdir()
        state.write_bytes(state.read_bytes()[:-9])
    with caplog.at_level(logging.INFO, "cellweave"), resumable(tmp_path):
        result = weights(HVAE, adata, **options)
    assert steps.taken == 15
    assert "starts afresh" in caplog.text
    np.testing.assert_equal(result, weights(HVAE, adata, **options))


def test_a_full_disk_does_not_stop_training(steps, tmp_path, monkeypatch, caplog):
    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with resumable(tmp_path):
        weights(HVAE, batches(), max_steps=3)
    assert steps.taken == 3
    assert "No space left" in caplog.text


@pytest.mark.parametrize("cost, gap", [(0.01, 8), (0.19, 10), (2, 100)])
def test_saves_come_every_ten_seconds_unless_that_costs_a_fiftieth(
    cost, gap, tmp_path, monkeypatch
):
    now, saves = [0.0], []
    monkeypatch.setattr(resume.time, "monotonic", lambda: now[0])

    def state():
        saves.append(now[0])
        now[0] += cost
        return resume.Checkpoint("state", {}, {})

    with resumable(tmp_path):
        file = resume.StateFile(())
        while now[0] < 400:
            now[0] += 0.1
            file.save(state, is_last=False)
    assert saves[0] <= 10
    assert cost / 0.02 <= np.diff(saves).min() <= np.diff(saves).max() <= gap + 0.11
