"""What a GPU does in a step, as far as it can be shown without one."""

import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.gpu import MODELS, defaults, new_plan, plain, random_counts
from cellweave import HVAE, SimCLR, resumable
from cellweave.data.large.streamed import StreamedCounts
from cellweave.methods.hvae.params import HVAEParams
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.splicing.params import EDDISPLICEParams, SPLICEVIParams
from cellweave.methods.supervised.params import SimCLRParams
from cellweave.methods.velocity.params import VELOVIParams
from cellweave.training import loaders, loop, resume, stepping
from cellweave.training.loaders import Loader, ResidentLoader, bucket, choose_loader
from cellweave.training.objective import StagedObjective
from cellweave.training.stepping import GraphStepper, Stepper
from tests.training.taping import TapeRecorder, aten, require_recordable, tensors_in
from tests.training.variants import VARIANTS, loss_and_gradients, small_plan

CPU, META = torch.device("cpu"), torch.device("meta")
NO_META_KERNEL = {
    aten._sample_dirichlet,
    aten._dirichlet_grad,
    aten._fused_adam_,
    aten._fused_adamw_,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_padded_minibatches_give_the_plain_loss_and_gradients(variant, monkeypatch):
    monkeypatch.setattr(loaders, "_CHUNK_BYTES", 2000)
    # Padding changes which random number falls to which pair.
    quiet = {"hidden_share": 0, "dropout_rate": 0} if variant.startswith("splice") else {}
    plan = small_plan(variant, CPU, **quiet)
    cells = np.array([*range(60, 20, -1), 3, 3])
    expected = loss_and_gradients(plan.module, plan.objective, cells)
    for loader in (Loader, ResidentLoader):
        found = loss_and_gradients(plan.module, loader(plan.objective), cells)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", ["hvae", "supervised", "splice_vae"])
@pytest.mark.parametrize("n_filled", [0, 20])
def test_cells_without_counts_stay_finite_beside_padding(name, n_filled, monkeypatch):
    dense = np.random.default_rng(0).poisson(1, (40, 30)) * (np.arange(40) < n_filled)[:, None]
    counts = sparse.csr_matrix(dense, dtype=np.float32)
    monkeypatch.setattr("benchmarks.gpu.random_counts", lambda *size: counts)
    plan = new_plan(name, 40, CPU, 30, hidden_share=0, half_weight_reads=0)
    expected = loss_and_gradients(plan.module, plan.objective, np.arange(10, 30))
    for loader in (Loader, ResidentLoader):
        found = loss_and_gradients(plan.module, loader(plan.objective), np.arange(10, 30))
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", ["hvae", "supervised", "splice_vae"])
def test_counts_on_disk_are_fed_as_those_in_memory(name, monkeypatch):
    def fed(loader):
        plan = small_plan(name, CPU)
        return loss_and_gradients(plan.module, loader(plan.objective), np.arange(50, 20, -1))

    expected = fed(Loader)
    monkeypatch.setattr(
        "benchmarks.gpu.random_counts", lambda *size: StreamedCounts.of([random_counts(*size)])
    )
    for loader in (Loader, ResidentLoader):
        torch.testing.assert_close(fed(loader), expected)


class AllOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        require_recordable(operation, args)
        assert all(t.is_meta for t in tensors_in(args, kwargs)), f"{operation} takes host memory"
        if operation.overloadpacket in NO_META_KERNEL:
            return torch.empty_like(args[0]) if operation._schema.returns else None
        return operation(*args, **kwargs or {})


class Watcher:
    def run(self, work):
        with AllOnTheDevice():
            return work()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_step_neither_reads_from_the_device_nor_copies_to_it(variant):
    """Meta tensors have no values, so any reading of one fails."""
    plan = small_plan(variant, META)
    stepper = GraphStepper(plan.optimiser, Loader(plan.objective), Watcher())
    assert stepper(np.arange(20), 1, 1.0).shape == (len(stepper.names),)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_replay_follows_new_cells_factors_and_rates(variant, monkeypatch):
    def progress(loader, warm_up):
        monkeypatch.setattr(stepping, "_WARM_UP_STEPS", warm_up)
        plan, recorder = small_plan(variant, CPU), TapeRecorder()
        stepper = GraphStepper(plan.optimiser, loader(plan.objective), recorder)
        torch.manual_seed(0)
        terms = [stepper(np.arange(16) + 9 * n, 1 + 4 * n, 1 / (1 + n)) for n in range(4)]
        return (terms, plan.module.state_dict(), plan.optimiser.tensors()), recorder.replays

    monkeypatch.setattr(loaders, "bucket", lambda n_entries: 1024)
    expected, _ = progress(Loader, np.inf)
    for loader in (Loader, ResidentLoader):
        found, replays = progress(loader, 1)
        assert replays == 3
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", MODELS)
def test_the_benchmarks_steps_all_do_the_same(name):
    def losses(way):
        plan = small_plan(name, CPU, hidden_share=0)
        step = way(plan)
        torch.manual_seed(0)
        return [step(np.arange(16) + n, 1 + 4 * n, 1 / (1 + n)).ravel()[-1] for n in range(5)]

    expected = losses(plain)
    for way in (
        lambda plan: Stepper(plan.optimiser, plan.objective),
        lambda plan: GraphStepper(plan.optimiser, Loader(plan.objective), TapeRecorder()),
    ):
        torch.testing.assert_close(losses(way), expected, rtol=1e-3, atol=0)


def whole_fits(recorder, most_graphs=64):
    """With checks, the prior's move to clusters, new batches and the classifier's own fit."""

    def on_tape(module, optimiser, objective, seed):
        return GraphStepper(optimiser, ResidentLoader(objective), recorder)

    adata = simulate_batches(120, 40, n_types=3, n_batches=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "choose_stepper", on_tape)
        patch.setattr(stepping, "_MOST_GRAPHS", most_graphs)
        HVAE.setup_anndata(adata, markers=adata.var_names[:8])
        SimCLR.setup_anndata(adata)
        models = HVAE(adata, max_steps=16), SimCLR(adata, max_steps=5, classifier_epochs=5)
        for model in models:
            model.train(device="cpu")
        query = adata.copy()
        query.obs["batch"] = "new"
        mapped = models[0].map_query(query, max_steps=5).embedding
    return mapped, [(m.to_checkpoint().tensors, m.history.to_numpy()) for m in models]


@cache
def unrecorded_fits():
    return whole_fits(TapeRecorder(), most_graphs=0)


def test_replayed_fits_end_as_eager_ones_also_when_resumed(tmp_path, monkeypatch):
    class CutOff(TapeRecorder):
        def record(self, work):
            replay = super().record(work)

            def until_cut_off():
                if self.replays == 5:
                    raise KeyboardInterrupt
                return replay()

            return until_cut_off

    np.testing.assert_equal(whole_fits(unbroken := TapeRecorder()), unrecorded_fits())
    monkeypatch.setattr(resume, "SAVE_SECONDS", 0)
    monkeypatch.setattr(resume, "_MOST_COST", np.inf)
    with pytest.raises(KeyboardInterrupt), resumable(tmp_path):
        whole_fits(CutOff())
    with resumable(tmp_path):
        np.testing.assert_equal(whole_fits(resumed := TapeRecorder()), unrecorded_fits())
    assert 15 < resumed.replays < unbroken.replays


def test_a_failed_recording_is_logged_and_costs_nothing(caplog):
    recorder = TapeRecorder(breaks_at=aten._fused_adamw_)
    np.testing.assert_equal(whole_fits(recorder), unrecorded_fits())
    assert recorder.replays == 0
    assert "without CUDA graphs: operation not permitted" in caplog.text


def test_data_stays_on_the_card_only_where_it_fits(monkeypatch):
    table = np.zeros((1000, 25), np.float32)
    objective = StagedObjective(CPU, 1000, lambda cells: [table[cells]], dict)
    assert type(choose_loader(objective, 4 * table.nbytes)) is ResidentLoader
    assert type(choose_loader(objective, 2 * table.nbytes)) is Loader

    def full(tensors):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "cat", full)
    assert type(choose_loader(objective, 4 * table.nbytes)) is Loader


def test_buckets_are_few_and_little_larger():
    sizes = range(2**14, 2**16, 7)
    assert all(n < bucket(n) <= 1.25 * n for n in sizes)
    assert len(set(map(bucket, sizes))) == 8


@pytest.mark.parametrize(
    "name, kind",
    list(
        zip(
            MODELS,
            [HVAEParams, SimCLRParams, VELOVIParams, EDDISPLICEParams, SPLICEVIParams],
            strict=True,
        )
    ),
)
def test_the_benchmark_reads_the_defaults(name, kind):
    assert kind().model_dump().items() <= vars(defaults(name)).items()


@pytest.mark.slow
def test_the_benchmark_runs_on_a_bare_host(project):
    absent = "anndata h5py joblib kedro mlflow pandas psutil pydantic scanpy sklearn yaml".split()
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}));"
        "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    )
    options = "--device cpu --cells 60 --features 40 --steps 1".split()
    done = subprocess.run(
        [sys.executable, "-c", script, *options],
        cwd=project,
        env=os.environ | {"PYTHONPATH": "src"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "not a CUDA GPU" in done.stdout
    assert all(f"| {name} |" in done.stdout for name in MODELS)
