import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from cellweave.core.errors import InputError
from cellweave.data.contrasts import contrast_groups
from cellweave.data.counts import find_counts
from cellweave.data.gene_matching import align_genes

SYMBOLS = pd.Index([f"GENE{n}" for n in range(20)])
HUMAN, MOUSE = (pd.Index([f"{p}{n:011}" for n in range(20)]) for p in ("ENSG", "ENSMUSG"))
VALUES = np.random.default_rng(0).poisson(2, (6, 20))


def counts(names, values=VALUES, **columns):
    var = pd.DataFrame(columns, index=list(names))
    return find_counts(ad.AnnData(values, var=var), check=False)


@given(st.permutations(range(20)), st.integers(10, 20), st.integers(0, 5))
def test_any_order_and_number_of_genes_is_aligned(order, n_kept, n_extra):
    kept = order[:n_kept]
    values = np.hstack([np.full((6, n_extra), 9), VALUES[:, kept]])
    aligned = align_genes(counts([*map(str, range(n_extra)), *SYMBOLS[kept]], values), SYMBOLS)
    expected = VALUES * np.isin(np.arange(20), kept)
    np.testing.assert_array_equal(aligned.matrix.toarray(), expected)
    assert set(aligned.missing) == set(SYMBOLS[order[n_kept:]])


@pytest.mark.parametrize(
    "data, wanted, said",
    [
        (counts(HUMAN, symbol=SYMBOLS), SYMBOLS, "var['symbol']"),
        (counts(SYMBOLS, gene_ids=HUMAN + ".7"), HUMAN, "var['gene_ids']"),
        (counts(HUMAN + ".2"), HUMAN + ".1", "all of the model's 20"),
    ],
)
def test_other_names_for_the_same_genes_are_found(data, wanted, said):
    aligned = align_genes(data, wanted)
    np.testing.assert_array_equal(aligned.matrix.toarray(), VALUES)
    assert said in aligned.note


@pytest.mark.parametrize(
    "names, wanted, cause",
    [
        (SYMBOLS.str.title(), SYMBOLS, "another letter case, so the species"),
        (HUMAN, SYMBOLS, "uses symbols and the data Ensembl ids"),
        (SYMBOLS, HUMAN, "uses Ensembl ids and the data symbols"),
        (MOUSE, HUMAN, "ids are of another species"),
        ([*SYMBOLS[:5], *(SYMBOLS[5:] + "B")], SYMBOLS, "subset of the genes"),
    ],
)
def test_a_small_overlap_is_refused_with_its_cause(names, wanted, cause):
    with pytest.raises(InputError, match=cause):
        align_genes(counts(names), wanted)


def test_letter_case_is_ignored_only_on_request():
    aligned = align_genes(counts(SYMBOLS.str.title()), SYMBOLS, ignore_case=True)
    np.testing.assert_array_equal(aligned.matrix.toarray(), VALUES)


def test_contrasts_are_welchs_t():
    rng = np.random.default_rng(0)
    groups = rng.choice(["b", "a", "c"], 90)
    values = rng.poisson(rng.uniform(0.1, 0.6, (3, 8))[np.unique(groups, return_inverse=True)[1]])
    values[:, 0] += 1
    logs = np.log1p(2000 * values / values.sum(1, keepdims=True))
    moments = [
        (part.mean(0), np.sqrt(part.var(0) + 0.05), len(part))
        for part in (logs[groups == name] for name in "abc")
    ]
    t = [
        stats.ttest_ind_from_stats(*moments[0], *other, equal_var=False)[0] for other in moments[1:]
    ]
    result = contrast_groups(sparse.csr_matrix(values), groups)
    np.testing.assert_allclose(result.scores[0], np.mean(t, 0), atol=1e-3)
    np.testing.assert_allclose(result.detected[1], (values[groups == "b"] > 0).mean(0), atol=1e-6)
