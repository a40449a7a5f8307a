"""Sparse counts stay sparse, and a dense result that cannot fit is refused before it is made."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from cellweave import VELOVI, limits
from cellweave.errors import InputError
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


_UNDER_A_CAP = """
import resource, anndata, numpy as np, psutil, pytest
from scipy import sparse
from tests.oddities import plain_cells, run_nodes, trained
from cellweave.errors import InputError

run_nodes("hvae", plain_cells(), reports=False)  # loads the libraries
rng = np.random.default_rng(0)
places = rng.integers(30_000, size=(20_000, 150), dtype=np.int32)
x = sparse.csr_matrix((np.ones(places.size, np.float32), places.ravel(), np.arange(20_001) * 150))
adata = anndata.AnnData(x, {"batch": np.arange(20_000) % 2, "label": np.arange(20_000) % 3})
adata.X.data[::7] = rng.integers(1, 30, len(adata.X.data[::7]))
adata.layers.update(spliced=x, unspliced=x)

cap = psutil.Process().memory_info().vms + 900_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
assert len(run_nodes("hvae", adata, reports=False)["hvae_embedding"]["embedding"]) == 20_000
with pytest.raises(InputError, match="Velocity for 20,000 cells .* GB of memory"):
    run_nodes("velocity", adata, velocity={"n_top_genes": 30_000})
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_counts_that_would_take_2_gb_dense_are_modelled_in_under_1(project):
    done = subprocess.run([sys.executable, "-c", _UNDER_A_CAP], cwd=project, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("name", ["hvae", "supervised"])
def test_nodes_share_one_matrix(name):
    adata = plain_cells()
    adata.X = sparse.csr_matrix(adata.X)
    results = run_nodes(name, adata, reports=False)
    assert np.shares_memory(results[f"{name}_cells"].X.data, adata.X.data)


@pytest.mark.parametrize("name", MODELS)
def test_a_last_minibatch_of_one_cell_trains(name):
    model = trained(name, plain_cells(129))
    model.train(device="cpu", batch_size=128, max_steps=4)
    assert np.isfinite(model.get_latent_representation()).all(1).tolist() == [True] * 129
