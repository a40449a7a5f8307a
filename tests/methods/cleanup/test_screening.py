"""Planted dying cells and doublets go, and odd but real types stay."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from benchmarks import junk, measure
from cellweave.methods.cleanup import doublets
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.cleanup.screening import Screening, screen, sparing_small_clusters

GENES = 400


def drawn(rng, kinds):
    """``kinds`` gives each label its profile's number, cells, depth and mitochondrial share."""
    rates = np.random.default_rng(0).lognormal(0, 1, GENES) * (1 + 30 * np.eye(10).repeat(40, 1))
    rates[:, np.arange(GENES) % 40 >= 10] = rates[0, np.arange(GENES) % 40 >= 10].clip(max=5)
    tables, labels = [], []
    for label, (profiles, n, depth, share) in kinds.items():
        profile = sum(rates[p] / rates[p].sum() for p in np.atleast_1d(profiles))
        mean = np.append(profile / profile.sum() * (1 - share), share)
        tables.append(rng.poisson(depth * rng.lognormal(0, 0.3, (n, 1)) * mean))
        labels += [label] * n
    var = pd.DataFrame(index=[*(f"G{g}" for g in range(GENES)), "MT-CO1"])
    obs = pd.DataFrame({"label": labels, "batch": "a"}, map(str, range(len(labels))))
    return ad.AnnData(sparse.csr_matrix(np.vstack(tables)), obs, var)


def screened(adata):
    counts = adata.X.toarray()
    points = PCA(10, random_state=0).fit_transform(np.sqrt(counts / counts.sum(1, keepdims=True)))
    batches = adata.obs["batch"].to_numpy(str)
    return screen(measure.prepare(adata), points, batches, CleanupParams(), 0)


COMMON = {"A": (0, 300, 2000, 0.04), "B": (1, 300, 2000, 0.04), "C": (2, 200, 2000, 0.04)}


@pytest.mark.parametrize("seed", range(3))
def test_junk_goes_and_shallow_or_mitochondrial_types_stay(seed):
    odd = {"platelet": (3, 15, 200, 0.04), "muscle": (4, 25, 2000, 0.4)}
    bad = {"dying": (0, 40, 600, 0.5), "stripped": (1, 15, 150, 0.04)}
    adata = drawn(
        np.random.default_rng(seed), COMMON | odd | bad | {"pair": ([0, 1], 40, 4000, 0.04)}
    )
    reasons = pd.Series(screened(adata).reason, adata.obs["label"])
    assert (reasons["dying"] == "damaged: mitochondrial").all()
    assert (reasons["stripped"] == "damaged: few counts").all()
    assert (reasons["pair"] == "doublet").mean() > 0.85
    assert (reasons == "").groupby(level=0).mean()[[*COMMON, *odd]].min() > 0.85


def test_sound_cells_are_left_alone_and_samples_judged_apart():
    rng = np.random.default_rng(0)
    poor = {label: (p, 40, 300, 0.25) for label, (p, *_) in COMMON.items()}
    adata = ad.concat([drawn(rng, COMMON), drawn(rng, poor)], label="batch", index_unique="-")
    assert (
        pd.Series(screened(adata).reason == "").groupby(adata.obs["batch"].values).mean().min()
        > 0.97
    )


def test_a_captures_scores_owe_nothing_to_another(monkeypatch):
    monkeypatch.setattr(doublets, "_MOST_FITTED", 500)
    counts = drawn(np.random.default_rng(0), COMMON | {"pair": ([0, 1], 40, 4000, 0.04)}).X
    alone = doublets.doublet_scores(counts, np.zeros(840), np.ones(840, bool), 0)
    both = sparse.vstack([counts, counts[:300]], "csr")
    scores = doublets.doublet_scores(both, np.arange(1140) >= 840, np.ones(1140, bool), 0)
    np.testing.assert_array_equal(scores[:840], alone)
    assert np.median(alone[800:]) > 0.8 and np.quantile(alone[:800], 0.9) < 0.3
    assert (scores[840:] > 0.8).mean() < 0.02


def test_a_rare_type_loses_few_cells_unless_it_is_made_of_doublets():
    clusters = np.repeat(["large", "rare", "pairs"], [960, 20, 20])
    scores = np.concatenate([np.zeros(900), [0.9] * 60, [0] * 14, [0.9] * 6, [0.7] * 14, [0.9] * 6])
    reasons = sparing_small_clusters(
        Screening(np.where(scores > 0.8, "doublet", ""), scores), clusters
    )
    assert pd.Series(clusters[reasons != ""]).value_counts().to_dict() == {
        "large": 60,
        "pairs": 6,
        "rare": 1,
    }


@pytest.mark.slow
def test_junk_among_real_cells_goes(real_data):
    adata = junk.planted("blood", 0)
    scores = junk.score(adata, measure.cleaned(adata, measure.fit(adata, 0, {})[0], 0).obs)
    assert scores["dying"] <= 0.05 and scores["doublet"] <= 0.25 and scores["real"] >= 0.95
