"""Whatever the cells, the outcome is a finite result for each of them or our own error."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse

from cellweave import VELOVI
from cellweave.core.errors import CellweaveError
from cellweave.data.record import notes_of
from tests.oddities import (
    MODELS,
    contents,
    odd_cells,
    plain_cells,
    run_and_predict,
    run_nodes,
    trained,
    written,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=20)
@given(adata=odd_cells())
def test_a_class_embeds_every_cell_or_refuses(name, adata):
    before = contents(adata)
    try:
        model = trained(name, adata)
        latent = model.get_latent_representation()
    except CellweaveError:
        return
    assert len(latent) == adata.n_obs and np.isfinite(latent).all()
    assert contents(adata) == before


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=2)
@given(adata=odd_cells())
def test_the_nodes_account_for_every_cell_or_refuse(name, adata):
    before, obs = contents(adata), adata.obs.astype(str)
    try:
        results = run_and_predict(name, adata)
    except CellweaveError:
        return
    for key, cells in written(results).items():
        pipeline = key.removesuffix(".cells")
        dropped = results.get(f"{pipeline}.dropped_cells", results.get("preprocess.dropped_cells"))
        names = adata.obs_names.delete([] if dropped is None else dropped.index.tolist())
        assert cells.obs_names.tolist() == names.tolist()
        if name == "velocity":
            assert np.isfinite([cells.layers["velocity"], cells.layers["fit_t"]]).all()
            assert np.isfinite(cells.obs["latent_time"]).all()
    assert contents(adata) == before
    assert adata.obs.astype(str).equals(obs)


def test_a_cell_without_junction_reads_is_embedded_and_flagged():
    adata = plain_cells()
    adata.X[5] = 0
    results = run_nodes("splice_vae", adata)
    cells = written(results)["splice_vae.cells"]
    assert np.flatnonzero(cells.obs["qc_events"] == 0).tolist() == [5]
    assert results["splice_vae.metrics"]["cells_without_reads"] == 1


def test_a_score_that_one_batch_does_not_define_says_why():
    results = run_nodes("hvae", plain_cells(), batch_key="none")
    assert results["hvae.metrics"]["scores"]["batch_mixing"] is None
    assert re.search(r"not defined</td>\s*<td>One batch", results["hvae.report"])


def test_columns_that_share_a_name_are_summed_in_layers_and_in_new_cells():
    whole = plain_cells()
    parts = whole[:, [*range(24), 0]].copy()
    for values in (parts.X, parts.layers["spliced"], parts.layers["unspliced"]):
        values[:, -1] //= 2
        values[:, 0] -= values[:, -1]
    for layer in ("Ms", "Mu"):
        np.testing.assert_array_equal(*(VELOVI.preprocess(a).layers[layer] for a in (whole, parts)))
    del parts.layers["spliced"], parts.layers["unspliced"]
    for name in ("hvae", "supervised"):
        model = trained(name, whole)
        np.testing.assert_array_equal(*map(model.get_latent_representation, (whole, parts)))


def test_fractional_counts_are_accepted_with_a_note():
    adata = plain_cells(200, 100)
    adata.X = adata.X * np.random.default_rng(0).uniform(0.9, 1, adata.shape)
    cells = run_nodes("preprocess", adata, reports=False)["preprocess.cells"]
    np.testing.assert_array_equal(cells.X.toarray(), adata.X)
    assert any("fractional" in note for note in notes_of(cells))


def test_a_layer_that_is_x_itself_stays_as_it_was():
    adata = plain_cells()
    adata.X = adata.layers["spliced"] = sparse.csr_matrix(adata.X, dtype=np.float32)
    before = contents(adata)
    for name in MODELS:
        run_nodes(name, adata, reports=False)
        assert contents(adata) == before, name
