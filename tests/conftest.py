import os
from pathlib import Path

import anndata as ad
import pytest
from hypothesis import settings

from cellweave.io.markers import read_markers
from cellweave.methods.hvae.simulation import simulate_batches

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def project():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def real_data(project):
    """Opens one of the public data sets. Without them a test skips, or in CI fails."""
    folder = Path(os.environ.get("CELLWEAVE_TEST_DATA", project.parent / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"No test data in {folder}; set CELLWEAVE_TEST_DATA.")
    return lambda name: ad.read_h5ad(folder / f"{name}.h5ad")


@pytest.fixture
def small():
    """240 cells of three types in two batches, whose first genes are the default markers."""
    return simulate_batches(240, 150, n_types=3, n_batches=2, markers=read_markers().names)


@pytest.fixture
def diverging_at_step_20(monkeypatch):
    from cellweave.training.schedule import Schedule

    monkeypatch.setattr(Schedule, "rate_factor", lambda _, step: 1e8 if step >= 20 else 1.0)
