"""Planted changes are found, a null gives none, and designs that cannot answer are stopped."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.conditions import by_hand
from cellweave import InputError, compare
from cellweave.data.counts import find_counts
from cellweave.data.joining import rows_of
from cellweave.data.large.stored import set_aside
from cellweave.data.linear import weighted_fit
from cellweave.methods.compare import verdict
from cellweave.methods.compare.abundance import compare_abundance
from cellweave.methods.compare.design import Design
from cellweave.methods.compare.simulation import CHANGED, simulate_study
from cellweave.methods.compare.sums import sum_counts
from cellweave.methods.splicing.simulation import simulate_splicing


def study(**options):
    return simulate_study(4, 150, 100, **options)


def test_planted_genes_shares_and_sets_are_found_and_nothing_else():
    adata = study()
    sets = {"up": adata.var_names[:CHANGED:2].str.upper(), "other": adata.var_names[40:60]}
    found = compare(adata, "condition", covariates="donor", gene_sets=sets)
    changed = found.genes.query("fdr < 0.05")
    numbers = changed["gene"].str[4:].astype(int)
    is_true = (changed["group"] == "type 1") & (numbers <= CHANGED)
    assert is_true.sum() >= 20 and is_true.mean() > 0.8
    assert (np.sign(changed["log2_fold_change"]) == numbers % 2 * 2 - 1)[is_true].all()
    assert found.abundance.query("fdr < 0.05")["group"].tolist() == ["type 2"]
    assert found.gene_sets.iloc[0][["group", "set"]].tolist() == ["type 1", "up"]
    assert verdict.judge(found, 0.05).grade == "good"


def test_a_null_gives_nothing_and_several_conditions_each_meet_the_control():
    adata = study(effect=0)
    adata.obs["arm"] = np.resize(["Ctrl", "a", "b"], 8)[pd.factorize(adata.obs["batch"])[0]]
    found = compare(adata, "arm", label_key="none")
    assert found.genes.groupby(["group", "condition"]).size().to_dict() == {
        ("all cells", "a"): 100,
        ("all cells", "b"): 100,
    }
    assert not (compare(adata, "condition", label_key="none").genes["fdr"] < 0.05).any()


def test_changes_are_those_of_pydeseq2_by_hand(real_data):
    adata = real_data("glioblastoma_drug")[:, :120].copy()
    adata.obs["arm"] = np.where(adata.obs["condition"] == "ctrl", "control", "treated")
    adata.obs["label"] = "all"
    ours = compare(adata, "arm", "sample", covariates="patient").genes
    theirs = by_hand(adata, "~patient + arm", "sample")
    np.testing.assert_allclose(ours["log2_fold_change"], theirs["log2FoldChange"], atol=0.01)
    np.testing.assert_allclose(ours["standard_error"], theirs["lfcSE"], rtol=0.02)


def test_a_swapped_pair_and_an_absent_group_are_named():
    adata = simulate_study(6, 150, 80, effect=2.5)
    swapped = adata.obs["donor"] == "donor 3"
    adata.obs.loc[swapped, "condition"] = adata.obs["condition"].map(
        {"control": "treated", "treated": "control"}
    )
    adata = adata[adata.obs["label"].isin(["type 1", "type 3"])].copy()
    adata.obs.loc[
        (adata.obs["label"] == "type 3") & (adata.obs["condition"] == "control"), "label"
    ] = ""
    found = compare(adata, "condition", covariates="donor")
    assert set(found.samples.query("doubt != ''")["pair"]) == {"donor 3"}
    assert found.genes.query("group == 'type 3'")["untested"].str.contains("under two").all()
    assert "looks like the other condition" in verdict.judge(found, 0.05).headline


@pytest.mark.parametrize(
    "options, message",
    [
        ({"sample_key": "condition"}, "one condition only"),
        ({"sample_key": "donor"}, r"sample_key=donor\+condition and compare.covariates=donor"),
        ({"covariates": "day"}, "goes wholly with day"),
        ({"covariates": "label"}, "more than one label"),
        ({"control": "none of them"}, "Set compare.control"),
        ({"condition_key": None}, "constant within each sample: 'condition', 'day', 'donor'"),
    ],
)
def test_a_design_that_cannot_answer_is_stopped(options, message):
    adata = study()
    adata.obs["day"] = np.where(adata.obs["condition"] == "control", 1, 2)
    with pytest.raises(InputError, match=message):
        compare(adata, **{"condition_key": "condition"} | options)


@pytest.mark.parametrize("per_arm", [3, 10])
@pytest.mark.parametrize("n_groups", [4, 12])
def test_one_groups_growth_is_not_the_others_loss(per_arm, n_groups):
    rng, conditions = np.random.default_rng(0), pd.Series(["c", "t"] * per_arm)
    design = Design(np.empty(0), conditions, "c", pd.DataFrame(index=conditions.index))

    def found(fold):
        odds = np.geomspace(1, 0.02, n_groups) * rng.lognormal(0, 0.3, (2 * per_arm, n_groups))
        odds[1::2, 0] *= fold
        totals = rng.integers(200, 1000, 2 * per_arm) * np.tile([1, 4], per_arm)
        cells = rng.multinomial(totals, odds / odds.sum(1, keepdims=True))
        return compare_abundance(pd.DataFrame(cells.T), design)["fdr"].to_numpy() < 0.05

    assert np.mean([found(1).any() for _ in range(60)]) <= 0.1
    grown = np.array([found(6) for _ in range(60)])
    assert grown[:, 0].mean() > 0.5 and grown[:, 1:].mean() < 0.03


def test_events_change_with_a_sign_and_not_between_like_samples():
    adata = simulate_splicing(900, 200, n_types=2, n_samples=8, design="nested", sample_effect=0.3)
    events = compare(adata, "label", "sample", "none", control=adata.obs["label"].min()).events
    changed = events.query("fdr < 0.05")
    assert 25 < len(changed) < 75 and 0.2 < (changed["delta_psi"] < 0).mean() < 0.8
    np.testing.assert_allclose(
        changed["delta_psi"], changed["psi"] - changed["psi_control"], atol=1e-4
    )
    null = simulate_splicing(
        900, 400, n_types=2, n_samples=8, design="nested", sample_effect=0.3, effect=0
    )
    events = compare(null, "label", "sample", "none", control=adata.obs["label"].min()).events
    assert (events["p_value"] < 0.05).mean() < 0.08 and (events["fdr"] < 0.05).sum() <= 1


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 999))
def test_a_weighted_fit_is_scipys_on_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.normal(size=9), rng.normal(size=9), rng.integers(1, 4, 9)
    fit = weighted_fit(np.column_stack([x, x**0]), y[None], weights[None].astype(float))
    line = stats.linregress(x.repeat(weights), y.repeat(weights))
    np.testing.assert_allclose(fit.coefficients[0], [line.slope, line.intercept])
    error = np.sqrt(fit.variances[0, 0] * fit.squares[0] / (weights.sum() - 2))
    assert error == pytest.approx(line.stderr)


@pytest.mark.parametrize("store", [lambda counts: counts, set_aside])
def test_the_sums_are_pandas(store):
    adata, rng = study(), np.random.default_rng(0)
    groups, samples = rng.integers(-1, 2, adata.n_obs), rng.integers(3, size=adata.n_obs)
    expected = adata.to_df().groupby([groups, samples]).sum().loc[0:]
    adata.X = store(adata.X)
    sums = sum_counts(find_counts(adata), groups, samples, (2, 3))
    np.testing.assert_array_equal(sums.counts.reshape(6, -1), expected)


def test_cells_that_share_a_name_are_paired_only_if_none_is_missing():
    rows = rows_of(pd.Index(["a", "b", "a", "c"]), pd.Index(["b", "a", "c", "b", "a"]))
    assert rows.tolist() == [1, -1, 4, 2]
