import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.counts import find_counts


def normalised(x, total=1e4):
    return x / x.sum(1, keepdims=True) * total


def one_batch_logged(x):
    return np.vstack([x[:150], np.log1p(normalised(x[150:]))])


def jitter(shape):
    return np.random.default_rng(0).uniform(0.9, 1, shape)


TRANSFORMED = {
    "log": (lambda x: np.log1p(normalised(x)), "log-transformed"),
    "log of raw counts": (np.log1p, "log-transformed"),
    "log2": (lambda x: np.log2(1 + normalised(x, 1e6)), "log-transformed"),
    "log, then fewer genes": (lambda x: np.log1p(normalised(x))[:, :60], "log-transformed"),
    "log, then corrected": (lambda x: np.log1p(normalised(x)) * jitter(x.shape), "log-transformed"),
    "one batch logged": (one_batch_logged, "log-transformed"),
    "normalised": (normalised, "equal totals"),
    "normalised and rounded": (lambda x: np.rint(normalised(x, 1e6)), "equal totals"),
    "normalised, then fewer genes": (lambda x: normalised(x)[:, :60], "size factor"),
    "scaled": (lambda x: x - x.mean(0), "negative"),
    "empty": (np.zeros_like, "only zeros"),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_transformed_values_are_refused_by_kind(small, name):
    transform, cause = TRANSFORMED[name]
    with pytest.raises(InputError, match=cause):
        find_counts(ad.AnnData(transform(small.X.toarray()).astype(np.float32)))


@pytest.mark.parametrize("name", ["kang_ifnb", "kang_donors", "baron_species"])
def test_real_counts_pass_and_their_logs_do_not(real_data, name):
    x = real_data(name).X[:300].toarray()
    assert find_counts(ad.AnnData(x * jitter(x.shape))).slot == "X"
    with pytest.raises(InputError, match="log-transformed"):
        find_counts(ad.AnnData(np.log1p(normalised(x)).astype(np.float32)[:, :1000]))


@given(st.integers(0, 1000), st.floats(0.05, 200), st.sampled_from([(), (80, 1), (80, 60), (60,)]))
def test_fractional_corrected_counts_pass(seed, level, factor_shape):
    rng = np.random.default_rng(seed)
    x = rng.poisson(level * rng.lognormal(0, 0.2, (80, 1)), (80, 60))
    x = x * rng.uniform(0.9, 1, factor_shape)
    np.testing.assert_array_equal(find_counts(ad.AnnData(x)).matrix.toarray(), x)


@pytest.mark.parametrize("total", [1e3, 2e3, 1e4, 1e6])
def test_logs_of_corrected_counts_on_variable_genes_are_refused(real_data, total):
    x = real_data("kang_ifnb").X[:300].toarray()
    logs = np.log1p(normalised(x * jitter(x.shape), total))
    variable = np.argsort(-logs.var(0) / (logs.mean(0) + 0.01))[:2000]
    with pytest.raises(InputError, match="log-transformed"):
        find_counts(ad.AnnData(logs[:, variable]))
    assert find_counts(ad.AnnData(logs), check=False).slot == "X"


def test_reads_shared_among_genes_pass(small):
    small.X = small.X.astype(float)
    small.X.data[::40] -= 2 / 3
    assert find_counts(small).slot == "X"


def test_counts_downsampled_to_one_depth_pass():
    x = np.random.default_rng(0).multinomial(100, np.full(80, 1 / 80), 50)
    assert find_counts(ad.AnnData(x)).slot == "X"


@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_one_bad_value_in_the_last_row_is_named(small, value):
    small.X = small.X.toarray().astype(float)
    small.X[-1, 100] = value
    with pytest.raises(InputError, match="cell 'cell239', gene 'gene100'"):
        find_counts(small)


def test_the_one_slot_with_counts_is_found(small):
    counts = small.X.copy()
    small.layers["umis"] = counts
    small.X = np.log1p(counts.toarray())
    small.raw = small.copy()
    small.X = small.X - 1
    found = find_counts(small)
    assert found.slot == "umis"
    assert (found.matrix != counts).nnz == 0
    del small.layers["umis"]
    with pytest.raises(InputError, match=r"'X' holds negative.*'raw' holds log"):
        find_counts(small)


def test_a_wider_raw_brings_its_own_genes(small):
    small.raw = small.copy()
    narrow = small[:, :40].copy()
    assert find_counts(narrow).slot == "X"
    narrow.X = np.log1p(narrow.X.toarray())
    assert find_counts(narrow).var.index.equals(small.var_names)


def test_slots_that_differ_need_a_choice(small):
    small.layers["corrected"] = small.X * 2
    with pytest.raises(InputError, match=r"they differ.*counts_layer=X"):
        find_counts(small)
    assert find_counts(small, "corrected").matrix.sum() == 2 * small.X.sum()
    with pytest.raises(InputError, match=r"no layer 'count'.*'corrected'"):
        find_counts(small, "count")


@pytest.mark.parametrize(
    "layout", [np.array, sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array]
)
@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32, np.float64])
def test_every_layout_gives_the_same_matrix(small, layout, dtype):
    found = find_counts(ad.AnnData(layout(small.X.toarray().astype(dtype)))).matrix
    assert (found != small.X).nnz == 0


def test_stored_zeros_go_without_changing_the_input(small):
    small.X.data[:50] = 0
    stored = small.X.nnz
    assert find_counts(small).matrix.nnz == stored - 50
    assert small.X.nnz == stored
