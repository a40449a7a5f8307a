import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from cellweave import HVAE
from cellweave.core.errors import InputError
from cellweave.methods.hvae import query_report
from cellweave.methods.hvae.scores import batch_mixing
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.preprocess.cells import collect_cells
from cellweave.methods.preprocess.params import PreprocessParams


@pytest.fixture(scope="module")
def world():
    return simulate_batches(1500, 500, n_types=6, seed=4)


@pytest.fixture(scope="module")
def model(world):
    """Trained without batch 3 and without type 6."""
    adata = world[(world.obs["batch"] != "batch 3") & (world.obs["label"] != "type 6")].copy()
    HVAE.setup_anndata(adata, markers=[])
    model = HVAE(adata)
    model.train(device="cpu")
    return model


@pytest.fixture
def query(world):
    return world[(world.obs["batch"] == "batch 3") & (world.obs["label"] != "type 6")].copy()


def accuracy(model, query, embedding):
    voter = KNeighborsClassifier().fit(model.get_latent_representation(), model.adata.obs["label"])
    return voter.score(embedding, query.obs["label"])


def test_a_new_batch_mixes_with_a_reference_that_does_not_move(model, query):
    weights, reference = model.to_checkpoint().to_bytes(), model.get_latent_representation()
    mapped = model.map_query(query)
    assert model.to_checkpoint().to_bytes() == weights
    assert mapped.new_batches == ["batch 3"]
    assert accuracy(model, query, mapped.embedding) > 0.98
    sides = np.repeat([0, 1], [len(reference), query.n_obs])
    labels = np.concatenate([model.adata.obs["label"], query.obs["label"]])
    before, after = (
        batch_mixing(np.vstack([reference, points]), sides, labels)
        for points in (mapped.unfitted, mapped.embedding)
    )
    assert after > max(0.8, before + 0.1)
    np.testing.assert_array_equal(
        model.map_query(query[:, ::-1].copy()).embedding, mapped.embedding
    )


@pytest.mark.parametrize(
    "types, n_cells", [(["type 2"], 999), (["type 1", "type 4"], 999), (["type 3"], 1), (None, 8)]
)
def test_a_sorted_or_tiny_batch_keeps_its_types(model, query, types, n_cells):
    query = (query[query.obs["label"].isin(types)] if types else query)[:n_cells].copy()
    assert accuracy(model, query, model.map_query(query).embedding) > 0.95


def test_a_new_type_stays_outside_the_reference(model, world):
    query = world[world.obs["batch"] == "batch 3"].copy()
    mapped = model.map_query(query)
    reference = {
        "embedding": model.get_latent_representation(),
        "labels": model.adata.obs["label"].to_numpy(dtype=str),
    }
    cells = collect_cells(query, None, None, None, PreprocessParams())
    inside = query_report.summarise(cells, mapped, reference, 0)["scores"]["inside"]
    assert inside == pytest.approx((query.obs["label"] != "type 6").mean(), abs=0.07)


def test_known_batches_keep_the_references_embedding(model, world):
    mapped = model.map_query(world[world.obs["label"] != "type 6"].copy())
    known = world.obs["batch"][world.obs["label"] != "type 6"] != "batch 3"
    np.testing.assert_array_equal(mapped.embedding[known], model.get_latent_representation())


@pytest.mark.parametrize("name", ["batch 1", None])
def test_a_reused_or_absent_batch_name_is_not_taken_for_the_references(model, query, name):
    expected = model.map_query(query).embedding
    query.obs = query.obs.assign(batch=name).dropna(axis=1)
    mapped = model.map_query(query)
    assert mapped.new_batches == [name or "all"]
    np.testing.assert_array_equal(mapped.embedding, expected)


def test_missing_genes_are_named_and_worked_around(model):
    lacking = model.adata[:300, np.arange(500) % 3 > 0].copy()
    mapped = model.map_query(lacking)
    assert mapped.missing_genes == model.genes[::3].tolist()
    assert accuracy(model, lacking, mapped.embedding) > 0.98


def test_a_loaded_model_maps_without_its_cells(model, query):
    loaded = HVAE.from_checkpoint(model.to_checkpoint(), device="cpu")
    assert accuracy(model, query, loaded.map_query(query).embedding) > 0.98
    with pytest.raises(InputError, match="Use map_query"):
        loaded.get_latent_representation(query)
    with pytest.raises(InputError, match="not one that this model made"):
        loaded.map_query(query, reference_embedding=np.ones((9, 3)))


@pytest.mark.parametrize(
    "options",
    [{"preset": 1}, {"preset": 2}, {"decoder_covariates": True}, {"use_gene_contrastive": False}],
    ids=str,
)
def test_every_kind_of_model_maps_several_batches(small, options):
    HVAE.setup_anndata(small)
    model = HVAE(small, max_steps=20, **options)
    model.train(device="cpu")
    query = small[:, 3:].copy()
    query.obs["batch"] = np.arange(240) % 3
    mapped = model.map_query(query, max_steps=5)
    assert mapped.new_batches == ["0", "1", "2"]
    assert np.isfinite(mapped.embedding).all()
    assert not np.allclose(mapped.embedding, mapped.unfitted)
