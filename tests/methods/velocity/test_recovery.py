import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import spearmanr

from cellweave.data.record import RECORD
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.velocity.fates import ENDS, STARTS, find_fates
from cellweave.methods.velocity.graph import VelocityGraph
from cellweave.methods.velocity.params import VelocityParams
from cellweave.methods.velocity.preparation import prepare
from cellweave.methods.velocity.results import annotated
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.methods.velocity.transitions import known_transitions
from cellweave.methods.velocity.trust import gather_evidence
from cellweave.methods.velocity.verdict import CHECKS, judge


@pytest.fixture
def analyse(train):
    def analysed(adata, params=None, **options):
        params = params or VelocityParams(n_samples=10)
        cells = prepare(adata, params, 0)[0]
        cells.obsm["X_umap"] = cells.obsm["X_smoothing"][:, :2]
        cells.uns[RECORD]["label_key"] = "label"
        model = train(cells, **{"max_steps": None} | options)
        return model, annotated(model, cells, params, 0)

    return analysed


def verdict_on(model, cells):
    evidence = gather_evidence(model, cells, 0)
    return judge(evidence.scores, evidence.groups, evidence.transitions)


@pytest.mark.parametrize(
    "options, least",
    [
        ({}, 0.93),
        ({"linear_decoder": True}, 0.88),
        ({"time_dep_transcription_rate": True}, 0.9),
        ({"formulation": "published"}, 0.85),
    ],
)
@pytest.mark.slow
def test_planted_velocity_and_time_are_recovered(analyse, options, least):
    adata = simulate_velocity(600, 80, seed=5)
    model, cells = analyse(adata, **options)
    dynamic = cells.var_names[cells.var["is_dynamic"]]
    truth = adata.to_df("true_velocity")[dynamic]
    assert len(dynamic) >= 2 / 3 * adata.var["is_dynamic"].sum()
    assert cells.to_df("velocity")[dynamic].corrwith(truth).median() > least
    assert spearmanr(cells.obs["latent_time"], cells.obs["true_time"])[0] > 0.97
    assert model.get_rates()["lambda_alpha"].all() == ("time_dep_transcription_rate" in options)


def test_mostly_repressed_genes_point_forwards_or_are_doubted(analyse):
    model, cells = analyse(simulate_velocity(500, 100, repressed_share=0.8, seed=5))
    is_forwards = spearmanr(cells.obs["latent_time"], cells.obs["true_time"])[0] > 0.8
    assert is_forwards or verdict_on(model, cells).grade != "good"


@pytest.mark.slow
def test_swapped_layers_are_doubted(analyse):
    adata = simulate_velocity(400, 60, seed=5)
    del adata.uns["transitions"]
    swapped = VelocityParams(spliced_layer="unspliced", unspliced_layer="spliced", n_samples=10)
    assert "layers are swapped" in verdict_on(*analyse(adata, swapped)).detail


@pytest.mark.slow
def test_a_steady_state_is_not_trusted(analyse):
    assert verdict_on(*analyse(simulate_velocity(600, 80, is_steady=True, seed=5))).grade == "bad"


@pytest.mark.slow
def test_shuffled_cells_are_not_trusted(analyse):
    adata, rng = simulate_velocity(600, 80, seed=5), np.random.default_rng(0)
    for name in ("spliced", "unspliced"):
        adata.layers[name] = rng.permuted(adata.layers[name].toarray(), axis=0)
    keep_genes = VelocityParams(min_correlation=-1, n_samples=10)
    assert verdict_on(*analyse(adata, keep_genes)).grade == "bad"


@pytest.mark.parametrize("null, grades", [("at rest", ["bad"]), ("within types", ["care", "bad"])])
@pytest.mark.slow
def test_nulls_made_from_the_pancreas_are_not_trusted(analyse, real_data, null, grades):
    adata, rng = real_data("pancreas_velocity")[::2].copy(), np.random.default_rng(1)
    spliced, unspliced = (adata.layers[name].toarray() for name in ("spliced", "unspliced"))
    if null == "at rest":
        both = spliced + unspliced
        unspliced = rng.binomial(both, unspliced.sum(0) / both.sum(0).clip(1))
        spliced = both - unspliced
    else:
        for rows in adata.obs.groupby("label", observed=True).indices.values():
            unspliced[rows] = unspliced[rng.permutation(rows)]
    adata.layers.update({"spliced": spliced, "unspliced": unspliced})
    del adata.uns["transitions"]
    assert verdict_on(*analyse(adata, max_steps=150)).grade in grades


@pytest.mark.slow
def test_the_pancreas_is_trusted_and_runs_forwards(analyse, real_data):
    model, cells = analyse(real_data("pancreas_velocity"))
    states = find_fates(cells, cells.obs["label"].to_numpy(str), np.ones(cells.n_obs), 0)[0]
    assert {"Alpha", "Beta"} <= set(states[ENDS].categories)
    assert states[STARTS].categories[0].startswith(("Ductal", "Ngn3 low"))
    assert verdict_on(model, cells).grade == "good"
    times = cells.obs.groupby("label", observed=True)["latent_time"].median()
    assert times[["Ductal", "Ngn3 high EP", "Beta"]].is_monotonic_increasing


@pytest.mark.parametrize(
    "scores, outcome",
    [
        ([0.5, 0.4, np.nan], "good"),
        ([0.5, 0.4, -0.01], "good"),
        ([0.5, 0.01, -0.01], "care"),
        ([0.5, 0.4, -0.1], "care"),
        ([-0.5, -0.4, 0.1], "bad"),
    ],
)
def test_known_transitions_overrule_the_checks(scores, outcome):
    table = pd.DataFrame({"source": list("abc"), "target": "z", "map": scores, "space": scores})
    table["steady_state_space"] = 0.1
    passing = {name: check.passes_from for name, check in CHECKS.items()}
    groups = pd.DataFrame({"group": ["a"], "cells": [50], "support": ["supported"]})
    verdict = judge(passing, groups, table)
    assert verdict.grade == outcome
    assert ("There is no direction" in verdict.detail) == (scores[-1] == -0.01)


@pytest.mark.parametrize(
    "text", ["a b>C;C>d", " A\xa0B -> c ; c→D; ", "a b>C,C>d", ["a b>C", ["C", "d"]]]
)
def test_transitions_are_read_as_people_type_them(text):
    named = VelocityParams.parse({"transitions": text}).transitions
    pairs = known_transitions(named, None, np.array(["a b", "C", "d", ""]))
    assert pairs.tolist() == [["a b", "C"], ["C", "d"]]


def test_cbdir_is_that_of_a_plain_loop():
    rng = np.random.default_rng(0)
    velocity, spliced, layout = (rng.normal(size=(40, n)).astype(np.float32) for n in (9, 9, 2))
    labels, neighbours, scores = rng.choice(["a", "b"], 40), find_neighbours(layout, 6), []
    for cell, near in enumerate(neighbours.indices):
        cosines = [np.corrcoef(velocity[cell], spliced[n] - spliced[cell])[0, 1] for n in near]
        steps = np.array([step / np.hypot(*step) for step in layout[near] - layout[cell]])
        arrow = (softmax(10 * np.array(cosines)) - 1 / 6) @ steps
        if labels[cell] == "a" and "b" in labels[near]:
            scores.append(np.mean(steps[labels[near] == "b"] @ arrow) / np.hypot(*arrow))
    found = VelocityGraph.of(velocity, spliced, neighbours).cbdir(layout, labels, [["a", "b"]])
    assert found == pytest.approx([np.mean(scores)], abs=1e-4)
