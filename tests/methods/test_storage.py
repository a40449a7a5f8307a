"""How counts are stored changes no result, and nothing changes them."""

from functools import partial

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from cellweave import VELOVI
from cellweave.core.errors import InputError
from cellweave.data.count_checks import cell_totals
from cellweave.data.counts import as_csr, find_counts
from tests.oddities import (
    MODELS,
    contents,
    plain_cells,
    run_and_predict,
    stored_as,
    trained,
    untidy,
)

SPARSE = [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, sparse.csc_array]
TYPES = ["uint8", "uint16", "int16", "int32", "int64", "uint64", "float32", "float64"]
DENSE = {f"dense {t}": partial(np.array, dtype=t, order="F") for t in [*TYPES, "float16", ">f8"]}
STORES = DENSE | {
    f"{order} {kind.__name__} {dtype}": partial(store, dtype=dtype)
    for kind in SPARSE
    for order, store in [("tidy", kind), ("untidy", partial(untidy, kind=kind))]
    for dtype in TYPES
}
TELLING = [
    *("dense uint8", "dense float16", "tidy csr_array uint8", "tidy csc_matrix int64"),
    *("untidy csr_matrix float32", "untidy csr_array int32", "untidy csc_array uint16"),
]


def test_every_storage_gives_the_same_counts_and_totals():
    values = plain_cells().X
    for name, store in STORES.items():
        matrix = find_counts(ad.AnnData(store(values))).matrix
        assert matrix.has_canonical_format and matrix.data.all(), name
        np.testing.assert_array_equal(matrix.toarray(), values, name)
        np.testing.assert_array_equal(cell_totals(matrix), values.sum(1), name)


@pytest.mark.parametrize("kind", SPARSE)
@pytest.mark.parametrize("dtype, total", [("uint8", 400), ("int8", 200), ("uint16", 100_000)])
def test_repeated_entries_do_not_overflow(kind, dtype, total):
    assert as_csr(untidy(np.array([[total, 3]]), kind, dtype)).toarray().tolist() == [[total, 3]]


def test_totals_have_64_bits():
    assert cell_totals(as_csr(np.array([[2**24, 1]], np.float32))).tolist() == [2**24 + 1]
    assert cell_totals(as_csr(np.full((1, 5), 10**9, np.int32))).tolist() == [5 * 10**9]


def test_a_matrix_of_text_is_refused():
    with pytest.raises(InputError, match="not counts"):
        as_csr(np.array([["1", "two"]]))


@pytest.mark.parametrize("name", MODELS)
def test_a_class_gives_the_same_result_from_any_storage(name):
    expected = trained(name, plain_cells()).get_latent_representation()
    for store in TELLING:
        adata = stored_as(plain_cells(), STORES[store])
        before = contents(adata)
        latent = trained(name, adata).get_latent_representation()
        np.testing.assert_array_equal(latent, expected, store)
        assert contents(adata) == before, store


def test_given_moments_give_the_same_velocity_from_any_storage():
    def velocity(store):
        adata = stored_as(plain_cells(), STORES[store])
        before = contents(adata)
        VELOVI.setup_anndata(adata, "spliced", "unspliced")
        model = VELOVI(adata, max_steps=3)
        model.train(device="cpu")
        result = model.get_velocity(), model.get_permutation_scores("label")[0]
        assert contents(adata) == before, store
        return np.concatenate(result, axis=None)

    expected = velocity("dense float64")
    for store in TELLING:
        np.testing.assert_array_equal(velocity(store), expected, store)


@pytest.mark.parametrize("name", MODELS)
def test_the_nodes_give_the_same_result_from_any_storage(name):
    def embeddings(adata):
        adata.obsm["X_umap"] = np.log1p(plain_cells().X[:, :2])
        before = contents(adata)
        results = run_and_predict(name, adata, reports=False)
        assert contents(adata) == before
        return [dict(results[f"{run}.cells"].obsm) for run in (name, f"{name}_predict")]

    plain = plain_cells()
    plain.X = plain.layers["spliced"] = plain.X.astype(np.float32)
    expected = embeddings(plain)
    for store in ("dense float16", "untidy csc_array uint8"):
        np.testing.assert_equal(embeddings(stored_as(plain_cells(), STORES[store])), expected)
