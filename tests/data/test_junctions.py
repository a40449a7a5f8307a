import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.junctions.layers import (
    COUNTS_LAYER,
    EVENT,
    MASK_LAYER,
    RATIO_LAYER,
    TOTALS_LAYER,
    junction_counts,
)
from cellweave.data.large import row_chunks

READS = np.array([[3, 0, 1, 0, 0], [0, 2, 5, 0, 6], [1, 1, 0, 4, 0]])
EVENTS = np.array(list("ababb"))
FORMS = [np.asarray, sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array]


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_chunks, "_CHUNK_PAIRS", 10)
        patch.setattr(row_chunks, "_BAND_ENTRIES", 4)
        yield


def four_layers(k=READS, events=EVENTS):
    n = k @ (events[:, None] == events).astype(float)
    ratio = np.divide(k, n, out=np.full(k.shape, np.nan), where=n > 0)
    return {COUNTS_LAYER: k * 1.0, TOTALS_LAYER: n, RATIO_LAYER: ratio, MASK_LAYER: (n > 0) * 1.0}


def cells(layers, events=EVENTS, X=None):
    n_cells = (next(iter(layers.values())) if X is None else X).shape[0]
    obs = pd.DataFrame(index=[f"c{i}" for i in range(n_cells)])
    var = pd.DataFrame({EVENT: events}, index=[f"j{i}" for i in range(len(events))])
    return ad.AnnData(X, obs, var, layers=layers)


@given(st.integers(0, 2**32 - 1), st.lists(st.sampled_from(FORMS), min_size=4, max_size=4))
def test_any_storage_gives_the_visible_reads_whatever_is_hidden(seed, forms):
    rng = np.random.default_rng(seed)
    n_cells, n_junctions = rng.integers(1, 9, 2)
    events = rng.integers(0, 3, n_junctions)
    k = rng.poisson(0.8, (n_cells, n_junctions))
    layers = four_layers(k, events)
    hidden = (rng.random((n_cells, 3)) < 0.3)[:, events]
    for name, values in layers.items():
        values[hidden] = 0 if name == MASK_LAYER else rng.choice([np.nan, -1, 0.5, np.inf, 7])
    stored = {name: form(v.copy()) for (name, v), form in zip(layers.items(), forms, strict=True)}

    found = junction_counts(cells(stored, events))

    assert isinstance(found, sparse.csr_matrix) and found.dtype == np.int32
    assert found.has_canonical_format and found.data.all()
    np.testing.assert_array_equal(found.toarray(), k * ~hidden)
    for name, values in stored.items():
        np.testing.assert_array_equal(sparse.csr_matrix(values).toarray(), layers[name])


@pytest.mark.parametrize("form", FORMS[:3])
def test_layers_may_stay_on_disk(tmp_path, form):
    with h5py.File(tmp_path / "layers.h5", "w") as file:
        for name, values in four_layers().items():
            ad.io.write_elem(file, name, form(values))
        layers = {n: v if form is np.asarray else ad.io.sparse_dataset(v) for n, v in file.items()}
        np.testing.assert_array_equal(junction_counts(cells(layers)).toarray(), READS)


@pytest.mark.parametrize(
    ("layer", "column", "value", "reason"),
    [
        (COUNTS_LAYER, 3, -1, "negative"),
        (COUNTS_LAYER, 3, 0.5, "whole"),
        (COUNTS_LAYER, 3, np.nan, "finite"),
        (COUNTS_LAYER, 3, 2.0**31, "large"),
        (TOTALS_LAYER, 4, 6, "have 5 reads"),
        (TOTALS_LAYER, 4, 0, "have 5 reads"),
        (TOTALS_LAYER, 4, np.nan, "have 5 reads"),
        (RATIO_LAYER, 3, 0, "ratio of 0.8"),
        (RATIO_LAYER, 4, 0.01, "ratio of 0"),
        (RATIO_LAYER, 4, np.nan, "ratio of 0"),
        (MASK_LAYER, 4, 0, "another junction"),
        (MASK_LAYER, 4, np.nan, "only 0 and 1"),
    ],
)
def test_a_bad_value_is_named_with_its_layer_cell_and_event(layer, column, value, reason):
    layers = four_layers()
    layers[layer][2, column] = value
    with pytest.raises(InputError, match=f"'{layer}'.*'c2', event 'b'.*'j{column}'.*{reason}"):
        junction_counts(cells(layers))


def test_a_mask_cannot_observe_an_event_without_reads():
    with pytest.raises(InputError, match=r"'psi_mask'.*'c0', event 'b'.*no reads"):
        junction_counts(cells({MASK_LAYER: np.ones(READS.shape, bool)}, X=READS))


def test_half_precision_is_close_enough():
    layers = {name: v.astype(np.float16) for name, v in four_layers(READS * 683).items()}
    layers[COUNTS_LAYER] = READS * 683
    assert junction_counts(cells(layers)).sum() == READS.sum() * 683


def test_memory_is_shared_unless_something_must_change():
    k = sparse.csr_matrix(READS.astype(np.int32))
    mask = four_layers()[MASK_LAYER]
    assert np.shares_memory(junction_counts(cells({MASK_LAYER: mask}, X=k)).data, k.data)
    mask[2] = 0
    assert junction_counts(cells({MASK_LAYER: mask}, X=k))[2].nnz == 0
    np.testing.assert_array_equal(k.toarray(), READS)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_repeated_unsorted_and_zero_entries_are_tidied_in_a_copy(dtype):
    k = sparse.csr_matrix((np.array([200, 0, 1, 200], dtype), [4, 1, 0, 4], [0, 4]), (1, 5))
    found = junction_counts(cells({}, X=k))
    assert (found.indices.tolist(), found.data.tolist()) == ([0, 4], [1, 400])
    assert k.indices.tolist() == [4, 1, 0, 4]


def test_layers_are_chosen_by_name_then_by_standard():
    adata = cells({COUNTS_LAYER: READS, "mine": 3 * READS}, X=2 * READS)
    assert [junction_counts(adata, name)[0, 2] for name in (None, "X", "mine")] == [1, 2, 3]
    with pytest.raises(InputError, match="no layer 'psi_mask'"):
        junction_counts(adata, mask_layer=MASK_LAYER)
    with pytest.raises(InputError, match=r"neither X nor.*'mine'"):
        junction_counts(cells({"mine": READS}))


@pytest.mark.parametrize("gap", [None, " "])
def test_every_junction_needs_an_event(gap):
    adata = cells({}, ["a", "b", gap, "b", "b"], X=READS)
    with pytest.raises(InputError, match="missing for 1 of 5 junctions: 'j2'"):
        junction_counts(adata)
    del adata.var[EVENT]
    with pytest.raises(InputError, match="has no var"):
        junction_counts(adata)
