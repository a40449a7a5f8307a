import anndata as ad
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats

from cellweave import EDDISPLICE, SPLICEVI, InputError
from cellweave.data.large.stored import set_aside
from cellweave.methods.splicing.evaluation import label_accuracy
from cellweave.methods.splicing.joint_module import Views
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.splicing.within_types import events_within_types
from cellweave.nn.mixture import Gaussian


def genes_for(junctions, groups=None):
    codes = pd.factorize(junctions.obs["label"] if groups is None else groups)[0]
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0.5, 1, (codes.max() + 1, 60))[codes])
    var = pd.DataFrame(index=[f"gene{n}" for n in range(60)])
    return ad.AnnData(sparse.csr_matrix(counts), junctions.obs.copy(), var)


def trained(cells, kind=SPLICEVI, batch_key=None, **options):
    kind.setup_anndata(cells, batch_key=batch_key)
    model = kind(cells, seed=0, **options)
    model.train(device="cpu")
    return model


@pytest.fixture
def halves():
    junctions = simulate_splicing(90, 30, effect=2)
    return junctions, genes_for(junctions)


def test_cells_with_one_modality_get_the_other():
    junctions = simulate_splicing(360, 120, effect=2)
    genes, labels = genes_for(junctions), junctions.obs["label"]
    model = trained(SPLICEVI.pair(junctions[60:].copy(), genes[:300][::-1].copy()), max_steps=250)
    names = model.adata.obs_names
    assert model.adata.obs["label"].tolist() == labels[names].tolist()
    assert label_accuracy(model.get_latent_representation(), labels[names].to_numpy(str)) > 0.95

    def nearest_type(found, truth):
        gaps = np.square(found.to_numpy()[:, None] - truth.to_numpy()).sum(-1)
        return np.mean(truth.index[gaps.argmin(1)] == labels[found.index])

    shares = genes.to_df().div(genes.to_df().sum(axis=1), axis=0).groupby(labels).mean()
    imputed = model.get_normalized_expression(library_size=1).loc[genes.obs_names[300:]]
    assert nearest_type(imputed, shares[imputed.columns]) > 0.9
    psi = model.get_normalized_splicing().loc[junctions.obs_names[:60]]
    truth = pd.DataFrame(np.asarray(junctions.varm["true_psi"]).T, np.unique(labels))
    assert nearest_type(psi, truth) > 0.9


@pytest.mark.parametrize(
    "weights, penalty",
    [("equal", "Jeffreys"), ("universal", "MMD"), ("cell", "None"), ("concatenate", None)],
)
def test_published_options_ignore_a_modality_that_a_cell_lacks(halves, weights, penalty):
    options = {"modality_weights": weights, "modality_penalty": penalty, "max_steps": 10}
    module = trained(SPLICEVI.pair(*halves), **options).module
    genes, splicing = (Gaussian(torch.full((3, 10), v), torch.zeros(3, 10)) for v in (1.0, -3.0))
    present = torch.tensor([[1.0, 1, 0], [1, 0, 0]])[..., None]
    both, alone, neither = module.combine(Views(genes, splicing, present)).mean
    assert set(alone.tolist()) == ({1, 0} if weights == "concatenate" else {1})
    assert both.mean().item() == pytest.approx(-1, abs=1.9 if weights in "universal cell" else 1e-5)
    assert not neither.any()


def test_the_gene_likelihood_is_scipys(halves):
    model = trained(SPLICEVI.pair(halves[0], halves[1][1:].copy()), max_steps=3)
    module, covariates, z = model.module, model._reads(None)[np.arange(4)][1], torch.randn(4, 10)
    with torch.no_grad():
        means = module.gene_log_shares(z, covariates).exp() * covariates.genes.sum(1, True)
        shape, found = module.log_shape.exp(), module.gene_log_likelihood(z, covariates)
    expected = stats.nbinom.logpmf(covariates.genes, shape, shape / (shape + means)).sum(1)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_new_cells_are_matched_by_gene_name_and_may_be_on_disk(halves):
    junctions, genes = halves
    model = trained(SPLICEVI.pair(junctions, genes), max_steps=20)
    latent, turned = model.get_latent_representation(), genes[::-1, ::-1].copy()
    turned.X = set_aside(turned.X)
    np.testing.assert_allclose(
        model.get_latent_representation(SPLICEVI.pair(junctions, turned)), latent, atol=1e-4
    )
    fewer = model.get_latent_representation(SPLICEVI.pair(junctions, genes[:, 3:].copy()))
    assert np.corrcoef(fewer.ravel(), latent.ravel())[0, 1] > 0.95
    assert np.isfinite(model.get_normalized_expression(junctions)).all(axis=None)


def test_cells_that_cannot_be_matched_are_named(halves):
    junctions, genes = halves
    with pytest.raises(InputError, match=r"SPLICEVI\.pair"):
        trained(junctions)
    genes.obs_names += "-1"
    with pytest.raises(InputError, match=r"Only 0 cells have both.*-1"):
        trained(SPLICEVI.pair(junctions, genes))
    genes.obs_names = ["same"] * genes.n_obs
    with pytest.raises(InputError, match="repeats 'same'"):
        SPLICEVI.pair(junctions, genes)


@pytest.mark.parametrize("genes_know_the_types", [True, False])
def test_events_vary_within_types_only_where_genes_miss_a_state(genes_know_the_types):
    cells = simulate_splicing(500, 150, seed=2)
    types = (
        cells.obs["label"].to_numpy(str)
        if genes_know_the_types
        else np.arange(500).astype(str).astype("U1")
    )
    depths, batches = cells.X.sum(1).A1, cells.obs["sample"].to_numpy(str)
    table = events_within_types(
        cells, genes_for(cells, types).X.astype("f4"), types, batches, depths, 0
    )
    is_changed = pd.Series(
        np.ptp(np.asarray(cells.varm["true_psi"]), axis=1) > 1e-4, cells.var_names
    )
    found = is_changed[table.loc[table["fdr"] < 0.05, "junction"]]
    assert found.empty if genes_know_the_types else (len(found) > 20 and found.mean() > 0.85)


@pytest.mark.parametrize("design, effect", [("crossed", 1.5), ("nested", 1.5), ("crossed", 0)])
def test_batches_are_aligned_only_by_two_shared_states(design, effect):
    cells = simulate_splicing(
        400, 200, n_samples=3, design=design, effect=effect, sample_effect=0.6
    )
    model = trained(cells, EDDISPLICE, "sample")
    latent, is_shown = model.get_latent_representation(), design == "crossed" and effect > 0
    assert bool(model.module.shifts.any()) == is_shown
    if is_shown:
        assert label_accuracy(latent, cells.obs["sample"].to_numpy(str)) < 0.55
        assert label_accuracy(latent, cells.obs["label"].to_numpy(str)) > 0.93
