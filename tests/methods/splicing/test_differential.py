import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from cellweave.methods.splicing import differential_sums
from cellweave.methods.splicing.differential import COLUMNS, differential_splicing
from cellweave.methods.splicing.simulation import simulate_splicing

pytestmark = pytest.mark.filterwarnings("error")


def arguments(adata):
    labels, samples = (adata.obs[key].to_numpy(str) for key in ("label", "sample"))
    return adata.X, pd.factorize(adata.var["event_id"])[0], labels, samples


def false_share_and_power(adata, table):
    is_changed = adata.var["is_changed"].to_numpy()[table["junction"]]
    is_found = (table["fdr"] <= 0.05).to_numpy()
    return 1 - is_changed[is_found].mean(), is_found[is_changed].mean()


def totals(adata):
    return pd.DataFrame(adata.X.toarray().T).groupby(arguments(adata)[1]).sum().to_numpy().T


@pytest.fixture(scope="module")
def adata():
    return simulate_splicing(300, 120, sample_effect=0.3)


@pytest.fixture(scope="module")
def table(adata):
    return differential_splicing(*arguments(adata)).table


def test_simulated_reads_have_the_coverage_and_dispersion_asked_for():
    adata = simulate_splicing(1500, 100, changed_share=0, concentration=4)
    n = totals(adata)[:, arguments(adata)[1]]
    psi = np.broadcast_to(adata.varm["true_psi"][:, 0], n.shape)[n > 0]
    mean, variance = stats.betabinom.stats(n[n > 0], 4 * psi, 4 * (1 - psi))
    z = (adata.X.toarray()[n > 0] - mean) / np.sqrt(variance)
    assert adata.X.dtype == np.int32 and adata.X.data.min() > 0
    assert (totals(adata) > 0).mean() == pytest.approx(0.4, abs=0.02)
    assert z.var() == pytest.approx(1, abs=0.03)


def test_another_cells_seed_draws_other_cells_of_the_same_events(adata):
    other = simulate_splicing(300, 120, sample_effect=0.3, cells_seed=1)
    np.testing.assert_array_equal(other.varm["true_psi"], adata.varm["true_psi"])
    assert (other.X != adata.X).nnz


@pytest.mark.parametrize("design", ["crossed", "nested"])
def test_planted_changes_are_found_and_sample_effects_are_not(design):
    adata = simulate_splicing(600, 1000, design=design, sample_effect=0.3, interaction_effect=0.2)
    table, between_cells = differential_splicing(*arguments(adata))
    false_share, power = false_share_and_power(adata, table)
    assert between_cells == [] and set(table["replicates"]) == {"samples"}
    assert false_share < 0.07 and power > 0.55
    truth = adata.varm["true_psi"][table["junction"], table["label"].str[-1].astype(int) - 1]
    assert np.median(np.abs(table["psi"] - truth)) < 0.05


def test_without_replicates_events_are_ranked_and_have_no_fdr():
    adata = simulate_splicing(design="nested", sample_effect=0.4)
    table, between_cells = differential_splicing(*arguments(adata)[:3], np.full(600, "all"))
    assert between_cells == ["type 1", "type 2", "type 3"]
    assert set(table["replicates"]) == {"cells only"}
    assert table["fdr"].isna().all()
    assert adata.var["is_changed"].iloc[table.query("rank <= 20")["junction"]].mean() > 0.9


def test_pairing_cancels_what_a_sample_does_to_all_of_its_labels():
    adata = simulate_splicing(sample_effect=1.0)
    counts, events, labels, samples = arguments(adata)
    paired, unpaired = (
        false_share_and_power(adata, differential_splicing(counts, events, labels, given).table)
        for given in (samples, np.char.add(samples, labels))
    )
    assert paired[0] < 0.07 and paired[1] > unpaired[1] + 0.15


def test_a_label_with_deeper_reads_is_not_a_splicing_change():
    adata = simulate_splicing(400, 600, n_samples=1, changed_share=0, concentration=0.5, reads=40)
    counts, events, labels, samples = arguments(adata)
    kept = np.repeat(np.where(labels == "type 1", 1, 0.05), np.diff(counts.indptr))
    counts.data = np.random.default_rng(0).binomial(counts.data, kept)
    p_value = differential_splicing(counts, events, labels, samples).table["p_value"].dropna()
    assert 0.025 < (p_value < 0.05).mean() < 0.07


def test_with_one_read_a_cell_it_is_the_g_test():
    first = np.r_[np.arange(1000) < 300, np.arange(2000) < 680]
    counts = sparse.csr_matrix(np.column_stack([first, ~first]).astype(int))
    labels = np.repeat(["a", "b"], [1000, 2000])
    row = differential_splicing(counts, np.zeros(2, int), labels, labels).table.iloc[0]
    expected = stats.chi2_contingency([[300, 700], [680, 1320]], False, "log-likelihood").pvalue
    assert row["p_value"] == pytest.approx(expected, rel=0.02)
    assert row[["junction", "cells", "cells_others"]].tolist() == [0, 1000, 2000]
    assert row[["psi", "psi_others", "delta_psi"]].tolist() == pytest.approx([0.3, 0.34, -0.04])


def test_fdr_is_benjamini_hochberg_within_a_label(table):
    for _, rows in table.dropna().groupby("label"):
        np.testing.assert_allclose(rows["fdr"], stats.false_discovery_control(rows["p_value"]))


def test_cells_are_those_that_observe_the_event(adata, table):
    expected = pd.DataFrame(totals(adata) > 0).groupby(arguments(adata)[2]).sum().to_numpy()
    np.testing.assert_array_equal(table["cells"], expected.ravel())
    np.testing.assert_array_equal(table["cells_others"], (expected.sum(0) - expected).ravel())


def test_junction_order_chunks_and_unlabelled_cells_change_nothing(adata, table, monkeypatch):
    counts, events, labels, samples = arguments(adata)
    order = np.random.default_rng(0).permutation(len(events))
    monkeypatch.setattr(differential_sums, "_ENTRIES", 5000)
    monkeypatch.setattr(differential_sums, "_DENSE", 400)
    other = differential_splicing(
        sparse.vstack([counts, 9 * counts[:50]], "csr")[:, order],
        events[order],
        np.r_[labels, [""] * 50],
        np.r_[samples, ["another"] * 50],
    ).table
    # Of two junctions, the one that comes first is shown.
    sides = ["junction", "psi", "psi_others", "delta_psi"]
    pd.testing.assert_frame_equal(other.drop(columns=sides), table.drop(columns=sides))
    np.testing.assert_allclose(other["delta_psi"].abs(), table["delta_psi"].abs(), atol=1e-9)


def test_events_that_cannot_be_tested_say_why():
    cell = np.arange(120)
    reads = np.random.default_rng(0).integers(1, 9, (120, 11))
    reads[10:, 1:3] = 0
    reads[cell % 4 > 1, 3:5] = 0
    reads[:, 6:9] = 0
    events = np.array([0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5])
    labels, samples = (cell % 2).astype(str), (cell % 4).astype(str)
    table = differential_splicing(sparse.csr_matrix(reads), events, labels, samples).table
    assert table["untested"].tolist() == 2 * [
        "one junction",
        "too few cells with reads",
        "too few samples with reads",
        "reads on one junction only",
        "too few cells with reads",
        "",
    ]
    for column in ("p_value", "fdr"):
        assert table[column].isna().equals(table["untested"] != "")


def test_only_a_label_in_one_sample_is_between_cells(adata):
    counts, events, labels, samples = arguments(adata)
    samples = np.where(labels == "type 2", "sample 1", samples)
    table, between_cells = differential_splicing(counts, events, labels, samples)
    assert between_cells == ["type 2"]
    assert (table["replicates"] == "cells only").equals(table["label"] == "type 2")


def test_no_reads_at_all_leave_every_event_untested(adata):
    table = differential_splicing(sparse.csr_matrix(adata.shape), *arguments(adata)[1:]).table
    assert set(table["untested"]) == {"too few cells with reads"} and table["psi"].isna().all()


@pytest.mark.parametrize("label", ["", "only"])
def test_fewer_than_two_labels_give_an_empty_table(adata, table, label):
    counts, events, _, samples = arguments(adata)
    empty, between_cells = differential_splicing(counts, events, np.full(300, label), samples)
    assert empty.empty and between_cells == []
    assert list(empty) == list(table) == list(COLUMNS)
