"""Every operation of the models is one that torch's own table lists for Apple's MPS."""

from functools import cache
from importlib.resources import files

import pytest
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode

from cellweave import EDDISPLICE, HVAE, VELOVI, SimCLR
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity
from tests.training.variants import VARIANTS, small_plan


@cache
def table():
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    return {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}


def runs_on_mps(name):
    entry = table().get(name, {})
    backends = ",".join(entry.get("dispatch", ())).replace(" ", "").split(",")
    if "MPS" in backends or any(backend.startswith("Composite") for backend in backends):
        return True
    if delegate := entry.get("structured_delegate"):
        return runs_on_mps(delegate)
    return "dispatch" not in entry


class Lacking(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not runs_on_mps(name := operation.__name__.removesuffix(".default")):
            self.names.add(name)
        return operation(*args, **kwargs or {})


def test_the_check_can_fail():
    with Lacking() as lacking:
        torch.nn.functional.embedding(torch.tensor([0]), torch.eye(2), max_norm=1)
    assert lacking.names == {"embedding_renorm_"}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_step(variant):
    plan = small_plan(variant, torch.device("cpu"))
    with Lacking() as lacking:
        plan.objective(next(plan.data.minibatches), 1)["loss"].backward()
        plan.optimiser.step(1)
    assert not lacking.names


def test_training_and_inference():
    cells, junctions = simulate_batches(90, 60), simulate_splicing(60, 30)
    moments = VELOVI.preprocess(simulate_velocity(100, 30))
    models = {}
    with Lacking() as lacking:
        for kind, adata in [
            (HVAE, cells),
            (SimCLR, cells),
            (VELOVI, moments),
            (EDDISPLICE, junctions),
        ]:
            kind.setup_anndata(adata)
            models[kind] = kind(adata, max_steps=4)
            models[kind].train(device="cpu")
        models[HVAE].get_normalized_expression()
        models[HVAE].map_query(as_new_batch(cells), max_steps=2)
        models[SimCLR].annotate(cells)
        models[VELOVI].summarise(n_samples=3)
        models[EDDISPLICE].get_posterior_splicing()
    assert not lacking.names


def as_new_batch(cells):
    cells = cells.copy()
    cells.obs["batch"] = "new"
    return cells
