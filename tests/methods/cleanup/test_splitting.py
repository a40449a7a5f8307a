"""Clusters stand on held-out genes. The embeddings here are PCA, which has seen every count."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from cellweave.methods.cleanup import verdict
from cellweave.methods.cleanup.cleaning import clean
from cellweave.methods.cleanup.evidence import weigh
from cellweave.methods.cleanup.params import CleanupParams

N_CELLS, N_GENES = 600, 500


def sequenced(log_rates, shape, rng):
    rates = np.exp(rng.normal(0, 1.2, N_GENES) + log_rates) * rng.lognormal(0, 0.4, (N_CELLS, 1))
    return rng.poisson(rng.gamma(shape, rates / shape))


def cleaned(counts, batches=None, **options):
    logs = np.log1p(1000 * counts / counts.sum(1, keepdims=True))
    embedding = PCA(10, random_state=0).fit_transform(logs)
    counts = sparse.csr_matrix(counts)
    return clean(embedding, CleanupParams(**options), 0, counts=counts, batches=batches)


def verdict_on(result):
    cells = {name: values for name, values in result._asdict().items() if values is not None}
    cells |= {"batches": np.full(N_CELLS, "a"), "labels": np.full(N_CELLS, "")}
    return verdict.judge(cells, verdict.summarise(cells, by_labels=False))


@pytest.mark.parametrize("shape", [1e6, 2, 0.3])
def test_noise_is_one_cluster_however_dispersed(shape):
    result = cleaned(sequenced(0, shape, np.random.default_rng(1)))
    assert set(result.clusters) == set(result.fine_clusters) == {"0"}
    assert verdict_on(result).headline == "The cells are one population."


def test_plain_leiden_cuts_noise_and_is_told_so():
    result = cleaned(sequenced(0, 2, np.random.default_rng(1)), resolution=1)
    assert len(set(result.clusters)) > 2 and result.fine_clusters is None
    assert verdict_on(result).grade == "bad"


@pytest.mark.parametrize("seed", range(10))
def test_the_best_split_of_noise_in_two_batches_does_not_hold(seed):
    rng = np.random.default_rng(seed)
    batches = np.arange(N_CELLS) % 2
    counts = sequenced(rng.normal(0, 0.5, (2, N_GENES))[batches], 1, rng)
    logs = pd.DataFrame(np.log1p(counts / counts.mean(1, keepdims=True)))
    axis = PCA(1).fit_transform((logs - logs.groupby(batches).transform("mean")).values)[:, 0]
    sides = np.flatnonzero(axis > 0), np.flatnonzero(axis <= 0)
    assert not weigh(sparse.csr_matrix(counts, dtype=np.float32), batches, *sides, rng).is_real


def test_a_line_is_a_continuum_and_keeps_its_cells():
    rng = np.random.default_rng(0)
    result = cleaned(sequenced(np.outer(rng.random(N_CELLS), rng.normal(0, 2, N_GENES)), 20, rng))
    assert len(set(result.clusters)) > 1 and set(result.coarse_clusters) == {"0"}
    assert result.kept.all()
    assert "continuum" in verdict_on(result).headline


@pytest.mark.parametrize("is_sorted", [False, True], ids=["one batch", "a batch for each type"])
def test_subtypes_and_a_rare_type_are_found_at_nested_levels(is_sorted):
    rng = np.random.default_rng(0)
    types = np.repeat(range(5), [250, 150, 100, 85, 15])
    effects = rng.normal(0, 1.5, (5, N_GENES)) * (rng.random((5, N_GENES)) < 0.1)
    effects[3] = effects[2] + 0.7 * effects[3]
    result = cleaned(sequenced(effects[types], 5, rng), (types * is_sorted).astype(str))
    assert adjusted_rand_score(types, result.clusters) > 0.97
    assert len(set(result.clusters)) == 5
    levels = pd.DataFrame({k: v for k, v in result._asdict().items() if "clusters" in k})
    for finer, coarser in [("fine_clusters", "clusters"), ("clusters", "coarse_clusters")]:
        assert levels.groupby(finer)[coarser].nunique().max() == 1
