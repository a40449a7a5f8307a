import pytest

from cellweave import VELOVI
from cellweave.methods.velocity.simulation import simulate_velocity


@pytest.fixture
def counts():
    return simulate_velocity(300, 40)


@pytest.fixture
def cells(counts):
    return VELOVI.preprocess(counts, seed=0)


@pytest.fixture(scope="session")
def train():
    def trained(cells, max_steps=30, **options):
        VELOVI.setup_anndata(cells)
        model = VELOVI(cells, max_steps=max_steps, **options)
        model.train(device="cpu")
        return model

    return trained


@pytest.fixture
def model(cells, train):
    return train(cells)
