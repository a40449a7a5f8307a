import warnings

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from cellweave import VELOVI
from cellweave.core.errors import InputError
from cellweave.methods.velocity.params import PreparationParams
from cellweave.methods.velocity.preparation import prepare_like, recipe_of


def prepared(adata, **options):
    return VELOVI.preprocess(adata, seed=0, **options)


def test_genes_and_moments_are_scvelos(real_data):
    adata = real_data("pancreas_velocity")[::3].copy()
    ours = prepared(adata, preset="published", n_top_genes=500)
    with warnings.catch_warnings(action="ignore"):
        import scanpy as sc
        import scvelo as scv

        adata.layers = {None: None} | {n: adata.layers[n].astype("f4") for n in adata.layers}
        adata.X = adata.layers["spliced"].copy()
        scv.pp.filter_and_normalize(adata, min_shared_counts=20)
        sc.pp.log1p(adata)
        sc.pp.highly_variable_genes(adata, n_top_genes=500, subset=True)
        sc.pp.pca(adata, 30)
        sc.pp.neighbors(adata, 30, transformer="sklearn")
        scv.pp.moments(adata, None, n_pcs=None)
        for name in ("Ms", "Mu"):
            values = adata.layers[name]
            adata.layers[name] = (values - values.min(0)) / np.ptp(values, axis=0)
        scv.tl.velocity(adata, mode="deterministic")
    theirs = adata[:, adata.var["velocity_genes"]]
    both = ours.var_names.intersection(theirs.var_names)
    assert len(both) > 0.98 * max(ours.n_vars, theirs.n_vars) > 100
    for name in ("Ms", "Mu"):
        assert np.abs(ours[:, both].layers[name] - theirs[:, both].layers[name]).mean() < 0.005


@pytest.mark.parametrize("form", [sparse.csc_matrix, lambda m: m.toarray().astype(np.float64)])
def test_storage_and_layer_names_change_nothing(counts, cells, form):
    counts.layers = {
        None: counts.X,
        "Mature": form(counts.layers["spliced"]),
        "nascent": form(counts.layers["unspliced"]),
    }
    np.testing.assert_array_equal(prepared(counts).layers["Mu"], cells.layers["Mu"])


def test_given_moments_are_scaled_and_chosen_but_not_smoothed(counts, cells):
    given = cells.copy()
    given.layers = {None: given.X, "Ms": 7 * cells.layers["Ms"] + 1, "Mu": 3 * cells.layers["Mu"]}
    given.layers["Mu"][:, 0] = 1
    again = prepared(given)
    assert again.var_names.tolist() == cells.var_names[1:].tolist()
    np.testing.assert_allclose(again.layers["Ms"], cells.layers["Ms"][:, 1:], atol=1e-5)


def test_an_embedding_chooses_the_neighbours(counts):
    counts.obsm["X_line"] = np.arange(300.0)[:, None]
    graph = prepared(counts, embedding="X_line", n_neighbors=5).obsp["distances"]
    assert set(graph[100].indices) == {98, 99, 101, 102}


@pytest.mark.parametrize("reference", ["counts", "moments"])
@pytest.mark.parametrize("query", ["counts", "moments", "results"])
def test_new_cells_get_the_training_cells_scale(counts, cells, reference, query):
    moments = ad.AnnData(None, cells.obs, cells.var[[]])
    for name in ("Ms", "Mu"):
        low, span = (cells.var[f"{name}_{part}"].to_numpy() for part in ("low", "span"))
        moments.layers[name] = cells.layers[name] * span + low
    forms = {"counts": counts, "moments": moments, "results": cells}
    trained, deeper = prepared(forms[reference]), forms[query][:, ::-1].copy()
    if query != "results":
        deeper.layers = {None: None} | {name: 3 * values for name, values in deeper.layers.items()}
    again = prepare_like(deeper, trained.var_names, recipe_of(trained), PreparationParams(), 0)
    assert np.abs(again.layers["Ms"] - trained.layers["Ms"]).mean() < 0.005


def test_a_model_of_scaled_moments_refuses_counts(counts, cells):
    trained = prepared(cells)
    with pytest.raises(InputError, match="trained on moments that were already scaled"):
        prepare_like(counts, trained.var_names, recipe_of(trained), PreparationParams(), 0)


def test_size_normalised_layers_give_the_same_moments(counts, cells):
    for name in ("spliced", "unspliced"):
        totals = counts.layers[name].sum(1).A1
        counts.layers[name] = sparse.diags(np.median(totals) / totals) @ counts.layers[name]
    again = prepared(counts)
    assert np.abs(again.layers["Mu"] - cells[:, again.var_names].layers["Mu"]).mean() < 1e-4


@pytest.mark.parametrize(
    "unspliced, options, message",
    [
        (None, {}, "no unspliced layer: its 300 cells and 40 genes"),
        (lambda u: u * 0, {}, "holds only zeros, so 0 of 40 genes"),
        (lambda u: u.log1p(), {}, "log-transformed"),
        (lambda u: u * np.nan, {}, "NaN"),
        (lambda u: u, {"min_shared_counts": 1e6}, "0 of 40 genes .* shared counts, 40"),
        (lambda u: u, {"min_r2": 0.9999, "min_correlation": 1}, "counts, 0; .* spliced, 40"),
        (lambda u: u, {"unspliced_layer": "intronic"}, "no layer 'intronic'"),
        (lambda u: u, {"unspliced_layer": "spliced"}, "the same layer"),
        (lambda u: u, {"embedding": "X_hvae"}, "no embedding 'X_hvae'"),
    ],
)
def test_unusable_layers_are_named(counts, unspliced, options, message):
    layer = counts.layers.pop("unspliced")
    if unspliced:
        counts.layers["unspliced"] = unspliced(layer)
    with pytest.raises(InputError, match=message):
        prepared(counts, **options)
