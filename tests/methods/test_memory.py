"""Sparse counts stay sparse, and a dense result that cannot fit is refused before it is made."""

import sys

import anndata as ad
import numpy as np
import psutil
import pytest
from scipy import sparse

from cellweave import VELOVI
from cellweave.core import limits
from cellweave.core.errors import InputError
from tests.oddities import MODELS, plain_cells, run_nodes, trained

REFUSAL = r"needs about .* GB of memory"


@pytest.mark.parametrize(
    "name, methods",
    [
        ("hvae", "get_normalized_expression"),
        ("splice_vae", "get_normalized_splicing get_posterior_splicing"),
        (
            "velocity",
            "get_velocity get_latent_time get_state_assignment get_expression_fit "
            "get_gene_likelihood get_directional_uncertainty summarise",
        ),
    ],
)
def test_a_table_that_cannot_fit_is_refused(name, methods, monkeypatch):
    model = trained(name, plain_cells())
    monkeypatch.setattr(limits, "free_memory", lambda: 4 * 60 * len(model.genes) - 1)
    for method in methods.split():
        with pytest.raises(InputError, match=REFUSAL):
            getattr(model, method)()
    assert len(model.get_latent_representation()) == 60


def test_more_draws_than_any_memory_holds_are_refused():
    model = trained("velocity", plain_cells())
    with pytest.raises(InputError, match=REFUSAL):
        model.get_velocity(n_samples=10**12)


def test_velocity_that_cannot_fit_is_refused_before_training(monkeypatch):
    earlier = run_nodes("velocity", plain_cells(), reports=False)
    monkeypatch.setattr(limits, "free_memory", lambda: 1000)
    monkeypatch.delattr(VELOVI, "train")
    for pipeline, reference in [("velocity", None), ("velocity_predict", earlier)]:
        with pytest.raises(InputError, match=REFUSAL + ".*n_top_genes"):
            run_nodes(pipeline, plain_cells(), reference)


@pytest.fixture
def memory_cap():
    """900 MB beyond what the process has once its libraries are loaded."""
    run_nodes("hvae", plain_cells(), reports=False)
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 900_000_000, before[1]))
    yield
    process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_counts_that_would_take_2_gb_dense_are_modelled_in_under_1(memory_cap):
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    places = np.repeat(rows, 150), rng.integers(30_000, size=150 * len(rows))
    x = sparse.csr_matrix((rng.geometric(0.3, len(places[0])).astype(np.float32), places))
    adata = ad.AnnData(x, {"batch": rows % 2}, layers={"spliced": x, "unspliced": x})
    assert len(run_nodes("hvae", adata, reports=False)["hvae.embedding"]["embedding"]) == 20_000
    with pytest.raises(InputError, match=r"Velocity for 20,000 cells .* GB of memory"):
        run_nodes("velocity", adata, velocity={"n_top_genes": 30_000})


@pytest.mark.parametrize("name", ["hvae", "supervised"])
def test_nodes_share_one_matrix(name):
    adata = plain_cells()
    adata.X = sparse.csr_matrix(adata.X)
    results = run_nodes(name, adata, reports=False)
    assert np.shares_memory(results[f"{name}.cells"].X.data, adata.X.data)


@pytest.mark.parametrize("name", MODELS)
def test_a_last_minibatch_of_one_cell_trains(name):
    model = trained(name, plain_cells(129))
    model.train(device="cpu", batch_size=128, max_steps=4)
    assert np.isfinite(model.get_latent_representation()).all(1).tolist() == [True] * 129
