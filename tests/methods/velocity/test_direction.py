import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellweave import VELOVI
from cellweave.core.errors import InputError
from cellweave.methods.velocity.conclusions import concluded
from cellweave.methods.velocity.fates import ENDS, PROBABILITIES, STARTS, drivers_of
from cellweave.methods.velocity.flow import rough_flow
from cellweave.methods.velocity.guidance import Hints, stages_of
from cellweave.methods.velocity.lead import leads, surplus
from cellweave.methods.velocity.manifold import Manifold
from cellweave.methods.velocity.params import VelocityParams, VELOVIParams
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.methods.velocity.verdict import judge


def agreement(adata, stages=None):
    cells = VELOVI.preprocess(adata, seed=0)
    hints = Hints.unguided(cells.obs)
    hints = hints if stages is None else hints._replace(stages=stages)
    flow = rough_flow(cells.layers["Ms"], cells.layers["Mu"], hints, 0)
    dynamic = cells.var_names[cells.var["is_dynamic"]]
    found = pd.DataFrame(flow.directions @ flow.loadings, cells.obs_names, cells.var_names)
    return found[dynamic].corrwith(adata.to_df("true_velocity")[dynamic]).median()


@pytest.mark.parametrize(
    "regime",
    [
        {"n_branches": 3},
        {"repressed_share": 0.8},
        {"boosted_share": 0.4},
        {"depth": 0.15},
        {"is_cycle": True},
        {"capture_spread": 0.6},
        {"capture_trend": 1 / 3},
    ],
)
def test_the_flow_runs_forwards(regime):
    assert agreement(simulate_velocity(500, 120, seed=11, **regime)) > 0.7


def test_a_guide_beats_the_counts():
    adata = simulate_velocity(400, 80, seed=11)
    assert agreement(adata, -(adata.obs["true_time"].to_numpy() // 5)) < -0.4


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-1, 1), st.integers(0, 100))
def test_a_drift_in_capture_is_no_direction_but_a_lag_is(drift, seed):
    time, rng = np.linspace(0, 1, 300)[:, None], np.random.default_rng(seed)
    peaks, noise = rng.uniform(0.2, 0.8, 60), rng.normal(0, 0.01, (300, 60))

    def level(at):
        return 0.2 + np.exp(-np.square((at - peaks) / 0.15))

    change = np.gradient(level(time), axis=0)
    at_rest, lagging = (
        leads(
            surplus(level(time), level(time + lag) * np.exp(drift * time) + noise),
            change,
            np.eye(60),
        )
        for lag in (0, 0.02)
    )
    assert abs(at_rest.mean()) < 0.1 and lagging.mean() > 0.5


def test_resistances_are_those_of_the_pseudoinverse():
    manifold = Manifold(np.random.default_rng(0).normal(size=(60, 3)))
    links = manifold.near.matrix(np.ones(manifold.near.indices.shape)).toarray()
    links += links.T
    inverse = np.linalg.pinv(np.diag(links.sum(1)) - links)
    expected = inverse[0, 0] + inverse[1, 1] - 2 * inverse[0, 1]
    assert manifold.resistances(np.eye(60)[:2])[0, 1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "column",
    [
        [2, 10, None, 30],
        ["E9.5", "e10.5", None, "E 12"],
        ["1 day", "2 days", "", "10 Days"],
        ["day-1", "day-2", None, "day-10"],
        ["d1", "d2", "NA", "d10"],
        pd.to_datetime(["2020-01-09", "2020-02-01", None, "2021-01-01"]),
        ["-2", "-1", None, "0,5"],
        pd.Categorical(["early", "mid", None, "late"], ["early", "mid", "late"], ordered=True),
    ],
)
def test_stages_are_read_as_people_write_them(column):
    stages = stages_of(pd.DataFrame({"day": column}), None, VELOVIParams(time_key="Day"))
    np.testing.assert_array_equal(stages, [0, 0.5, np.nan, 1])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"time_key": "mixed"}, "order of .*E15.* is not clear"),
        ({"time_key": "label"}, "is not clear"),
        ({"time_key": "minutes"}, "is not clear"),
        ({"time_key": "same"}, "two stages"),
        ({"time_key": "week"}, "week"),
        ({"root": "c"}, "root names 'c'"),
        ({"root": "a", "flow_weight": 0}, "flow_weight"),
    ],
)
def test_unusable_guidance_is_named(options, message):
    obs = pd.DataFrame({"label": ["a", "b"], "mixed": ["E15", "P0"], "same": 3})
    obs["minutes"] = ["500 min", "1,000 min"]
    with pytest.raises(InputError, match=message):
        stages_of(obs, None, VELOVIParams(**options))


def conclude(adata, train, **options):
    cells = VELOVI.preprocess(adata, seed=0)
    cells.uns["cellweave"]["label_key"], cells.obsm["X_umap"] = (
        "label",
        cells.obsm["X_smoothing"][:, :2],
    )
    return concluded(train(cells, 200, **options), cells, VelocityParams(n_samples=4), 0)


def test_guidance_is_no_evidence_for_itself(train):
    cells = conclude(simulate_velocity(400, 60, is_steady=True, seed=3), train, root="Stage 1")
    evidence = cells.uns["velocity_evidence"]
    assert (evidence["transitions"]["space"] > 0.1).all()
    assert judge(evidence["scores"], evidence["groups"], evidence["transitions"]).grade == "bad"
    assert (cells.obs["velocity_support"] == "no support").all() and ENDS not in cells.obs


@pytest.mark.slow
def test_planted_branches_are_the_fates(train):
    cells = conclude(simulate_velocity(900, 200, n_branches=2, seed=3), train)
    late = (cells.obs["true_time"] > 12).to_numpy()
    table = pd.crosstab(
        cells.obsm[PROBABILITIES].argmax(1)[late], cells.obs["branch"][late].to_numpy()
    )
    assert table.shape == (2, 2) and table.max(axis=1).sum() > 0.95 * late.sum()
    np.testing.assert_allclose(cells.obsm[PROBABILITIES].sum(1), 1, atol=1e-3)
    top = drivers_of(cells, 0).groupby("fate").head(3)["gene"]
    means = cells[late].to_df("spliced")[top].groupby(cells.obs["branch"]).mean()
    assert (means.min() == 0).all()


def test_a_cycle_keeps_its_arrows_with_a_root_and_has_no_fates(train):
    adata = simulate_velocity(500, 120, is_cycle=True, seed=11)
    assert agreement(adata, (adata.obs["label"] != "stage 1").to_numpy(float)) > 0.8
    cells = conclude(adata, train)
    assert ENDS not in cells.obs and "form a cycle" in cells.uns["cellweave"]["notes"][-1]


@pytest.mark.slow
def test_each_lineage_has_its_own_fates_and_cells_at_rest_have_none(train):
    parts = {
        "a": simulate_velocity(400, 150),
        "b": simulate_velocity(400, 150, seed=1),
        "rest": simulate_velocity(100, 150, seed=3, dynamic_share=0),
    }
    adata = ad.concat(parts, label="part", index_unique="-")
    adata.obs["label"] = adata.obs["part"].astype(str) + " " + adata.obs["label"]
    cells = conclude(adata, train)
    assert sorted(cells.obs[STARTS].cat.categories) == ["a stage 1", "b stage 1"]
    assert sorted(cells.obs[ENDS].cat.categories) == ["a stage 4", "b stage 4"]
    is_resting = (cells.obs["part"] == "rest").to_numpy()
    assert (
        not cells.obsm[PROBABILITIES][is_resting].any()
        and not cells.obs["root_cells"][is_resting].any()
    )
