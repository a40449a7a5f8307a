import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.genes import counts_of
from cellweave.data.markers import MarkerPanel
from cellweave.data.record import batches_of, labels_of, notes_of, selected_genes
from cellweave.io.markers import read_markers
from cellweave.methods.preprocess.cells import collect_cells, filter_cells, split_cells
from cellweave.methods.preprocess.genes import select_genes
from cellweave.methods.preprocess.params import PreprocessParams


def collect(adata, batch_key="batch", label_key=None):
    return collect_cells(adata, None, batch_key, label_key, PreprocessParams())


def choose(cells, panel=None, **options):
    return select_genes(cells, panel or read_markers(), PreprocessParams(**options))


def test_defaults_drop_only_empty_cells(small):
    x = small.X.toarray()
    x[3:5] = 0
    x[4, 7] = 1
    small.X = x
    kept, dropped = filter_cells(collect(small), PreprocessParams())
    assert dropped[["cell", "reason"]].values.tolist() == [["cell3", "no counts"]]
    assert kept.obs_names.equals(small.obs_names.drop("cell3"))


def test_each_filter_gives_its_reason(small):
    x = small.X.toarray()
    x[:2] = 0
    x[0, :50], x[1, 1], x[2, 0] = 1, 500, 100_000
    small.X = x
    small.var_names = ["mt-Co1", *small.var_names[1:]]
    params = PreprocessParams(min_counts=100, min_genes=10, max_mito_fraction=0.9)
    assert filter_cells(collect(small), params)[1]["reason"].tolist() == [
        "fewer counts than min_counts",
        "fewer genes than min_genes",
        "above max_mito_fraction",
    ]


@pytest.mark.parametrize("ambient", [0.05, 0.7])
def test_empty_droplets_are_refused_until_a_depth_is_set(small, ambient):
    droplets = np.random.default_rng(0).poisson(ambient, (3000, small.n_vars))
    cells = collect(ad.AnnData(np.vstack([small.X.toarray(), droplets])), "none")
    with pytest.raises(InputError, match="empty droplets"):
        filter_cells(cells, PreprocessParams())
    assert filter_cells(cells, PreprocessParams(min_counts=200))[0].n_obs == small.n_obs


def test_a_shallow_assay_is_not_taken_for_empty_droplets():
    rng = np.random.default_rng(0)
    x = 1 + rng.poisson(rng.lognormal(np.log(20), 1, (50_000, 1)), (50_000, 3))
    assert filter_cells(collect(ad.AnnData(x), "none"), PreprocessParams())[0].n_obs == 50_000


def test_antibodies_are_kept_in_the_file_but_not_used(small):
    small.var["feature_types"] = ["Gene Expression"] * 140 + ["Antibody Capture"] * 10
    cells, dropped = choose(collect(small))
    assert cells.n_vars == 150
    assert selected_genes(cells) == list(small.var_names[:140])
    assert dropped["reason"].tolist() == ["not gene expression"] * 10
    np.testing.assert_array_equal(cells.obs["qc_counts"], small.X[:, :140].toarray().sum(1))


def test_columns_are_checked(small):
    with pytest.raises(InputError, match=r"no column 'donor'.*'batch', 'label'"):
        collect(small, "donor")
    with pytest.raises(InputError, match="no column 'type'"):
        collect(small, label_key="type")
    with pytest.raises(InputError, match="240 different values"):
        collect(ad.AnnData(small.X, small.obs.assign(batch=small.obs_names)))
    small.obs.loc["cell7", ["batch", "label"]] = np.nan
    with pytest.raises(InputError, match="'batch' gives no batch for 1 of 240"):
        collect(small)
    assert labels_of(collect(small, "none"))[7] == ""


def test_genes_that_vary_within_batches_beat_a_batch_effect_and_markers_stay():
    rng = np.random.default_rng(0)
    batch, state = np.arange(600) % 2, rng.random(600) < 0.5
    mean = np.tile(rng.lognormal(1.5, 0.5, 1000), (600, 1))
    mean[:, :20] *= np.where(state, 1.8, 0.2)[:, None]
    mean[:, 20:40] *= np.where(batch, 1.8, 0.2)[:, None]
    adata = ad.AnnData(rng.poisson(mean))
    adata.obs["batch"] = batch
    cells, dropped = choose(collect(adata), MarkerPanel(("999",)), n_top_genes=25)
    chosen = cells.var["highly_variable"].to_numpy()
    assert chosen[:20].sum() >= 18
    assert chosen[20:40].sum() <= 2
    assert chosen[999]
    assert chosen.sum() + len(dropped) == 1000


def test_nearly_empty_genes_still_give_the_requested_number():
    rng = np.random.default_rng(0)
    x = rng.poisson(0.002, (600, 3000))
    x[:, 0] += 1
    adata = ad.AnnData(sparse.csr_matrix(x))
    adata.obs["batch"] = ["lone", *(str(i % 6) for i in range(599))]
    cells, _ = choose(collect(adata), n_top_genes=500)
    assert len(selected_genes(cells)) == 500
    assert "used Seurat's" in notes_of(cells)[-1]


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_columns_that_share_a_name_are_summed(small):
    small.var_names = ["CD3E", *small.var_names[1:]]
    cells, _ = choose(collect(small))
    assert selected_genes(cells, "is_marker").count("CD3E") == 1
    summed = counts_of(cells.X, cells.var, ["CD3E"]).toarray().ravel()
    np.testing.assert_array_equal(summed, small.X[:, :2].toarray().sum(1))


def test_the_query_is_a_seeded_share_of_each_batch(small):
    cells = collect(small)
    reference, query = split_cells(cells, 0.25, seed=1)
    assert pd.Series(batches_of(query)).value_counts().tolist() == [30, 30]
    assert sorted([*reference.obs_names, *query.obs_names]) == sorted(small.obs_names)
    assert split_cells(cells, 0.25, seed=1)[1].obs_names.equals(query.obs_names)
    assert not split_cells(cells, 0.25, seed=2)[1].obs_names.equals(query.obs_names)


@pytest.mark.parametrize(
    "name, fits", [("kang_ifnb", True), ("kang_donors", False), ("baron_species", False)]
)
def test_the_default_panel_is_used_only_where_it_fits(real_data, name, fits):
    cells, _ = choose(collect(real_data(name)))
    assert cells.var["is_marker"].any() == fits
