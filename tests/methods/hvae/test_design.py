"""Conditions stay, while batches and covariates within them go; for new cells too."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellweave import HVAE, InputError
from cellweave.graph.neighbours import find_neighbours


def study(samples, seed=0):
    """Every cell responds to the treatment, and a hundred genes follow a cell's stress."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    n, (base, treatment, stressed) = (
        200 * len(samples),
        fixed.normal(0, [[1], [0.5], [0.25]], (3, 300)),
    )
    number, kind, stress = np.arange(n) // 200, rng.integers(3, size=n), rng.normal(size=n)
    condition = np.array(samples)[number]
    logs = (
        base
        + 1.5 * (fixed.random((3, 300)) < 0.15)[kind]
        + np.outer(condition != "control", treatment)
    )
    logs += rng.normal(0, 0.4, (len(samples), 300))[number] + np.outer(stress, stressed)
    obs = pd.DataFrame(
        {
            "batch": [f"s{seed}-{s}" for s in number],
            "condition": condition,
            "stress": stress,
            "kind": kind,
        }
    )
    return ad.AnnData(sparse.csr_matrix(rng.poisson(2 * np.exp(logs))), obs.rename(index=str))


def alike(points, values):
    values = np.asarray(values)
    return (values[find_neighbours(points, 15).indices] == values[:, None]).mean()


def trained(adata, **design):
    HVAE.setup_anndata(adata, markers=[], **design)
    model = HVAE(adata)
    model.train(max_steps=250, device="cpu")
    return model


@pytest.mark.slow
def test_conditions_are_kept_and_new_cells_meet_their_own(tmp_path):
    adata = study(["control", "control", "treated", "treated"])
    assert alike(trained(adata).get_latent_representation(), adata.obs["condition"]) < 0.8
    trained(adata, condition_key="condition").save(tmp_path)
    model = HVAE.load(tmp_path, adata)
    latent = model.get_latent_representation()
    assert alike(latent, adata.obs["condition"]) > 0.97 and alike(latent, adata.obs["kind"]) > 0.97
    assert alike(latent, adata.obs["batch"]) < 0.65

    new = study(["control", "treated", "other"], seed=1)
    mapped = model.map_query(new)
    nearest = adata.obs.iloc[find_neighbours(latent, 1, mapped.embedding).indices[:400, 0]]
    for key in ("condition", "kind"):
        assert (nearest[key].to_numpy() == new.obs[key][:400].to_numpy()).mean() > 0.95
    assert "no condition 'other'" in " ".join(mapped.notes)
    with pytest.raises(InputError, match="needs its reference's embedding"):
        HVAE.load(tmp_path).map_query(new)


@pytest.mark.slow
def test_a_numeric_covariate_is_removed():
    adata = study(["control"] * 4).copy()
    adata.obs["batch"] = np.arange(800) // 200
    stress = adata.obs["stress"].to_numpy()

    def following(model):
        near = find_neighbours(latent := model.get_latent_representation(), 15).indices
        assert alike(latent, adata.obs["kind"]) > 0.97
        return np.corrcoef(stress, stress[near].mean(1))[0, 1] ** 2

    without = following(trained(adata, continuous_covariate_keys=["stress"]))
    assert without < 0.6 * following(trained(adata))


def test_a_design_that_would_erase_the_conditions_is_refused():
    HVAE.setup_anndata(
        adata := study(["control", "treated"]), markers=[], condition_key="condition"
    )
    with pytest.raises(InputError, match="would remove the conditions"):
        HVAE(adata, alignment="assumed")
    with pytest.raises(InputError, match="'batch' has no number"):
        HVAE(adata, continuous_covariate_keys="batch")


def test_a_lopsided_number_still_has_two_bands():
    HVAE.setup_anndata(adata := study(["control"]), markers=[])
    adata.obs["flag"] = (np.arange(200) > 20).astype(int)
    assert len(HVAE(adata, continuous_covariate_keys="flag").batches) == 2
