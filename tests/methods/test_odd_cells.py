"""Whatever the cells, the outcome is a finite result for each of them or our own error."""

import numpy as np
import pytest
from hypothesis import given, settings

from cellweave.errors import CellweaveError
from tests.oddities import MODELS, contents, odd_cells, run_and_predict, trained, written

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=12)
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
@settings(max_examples=4)
@given(adata=odd_cells())
def test_the_nodes_account_for_every_cell_or_refuse(name, adata):
    before, obs = contents(adata), adata.obs.astype(str)
    try:
        results = run_and_predict(name, adata)
    except CellweaveError:
        return
    for key, cells in written(results).items():
        pipeline = key.removesuffix("_cells")
        dropped = results.get(f"{pipeline}_dropped_cells", results.get("preprocess_dropped_cells"))
        names = adata.obs_names.delete([] if dropped is None else dropped.index.tolist())
        assert cells.obs_names.tolist() == names.tolist()
        if name == "velocity":
            assert np.isfinite([cells.layers["velocity"], cells.layers["fit_t"]]).all()
            assert np.isfinite(cells.obs["latent_time"]).all()
    assert contents(adata) == before
    assert adata.obs.astype(str).equals(obs)
