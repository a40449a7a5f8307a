import warnings

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score

from cellweave.graph.clusters import umap_weights
from cellweave.graph.leiden import leiden
from cellweave.graph.maps import tsne_map, umap_map
from cellweave.graph.neighbours import approximate_neighbours, exact_neighbours, find_neighbours


def test_edge_weights_are_scanpys():
    points = make_blobs(300, 8, random_state=0)[0]
    adata = ad.AnnData(points)
    with warnings.catch_warnings(action="ignore"):
        sc.pp.neighbors(adata, 20, use_rep="X")
    ours = umap_weights(find_neighbours(points, 19))
    np.testing.assert_allclose(ours.toarray(), adata.obsp["connectivities"].toarray(), atol=1e-3)


@pytest.mark.parametrize("flavor", ["igraph", "leidenalg"])
@pytest.mark.parametrize("n_iterations", [2, None])
def test_leiden_finds_planted_groups_and_numbers_them_by_size(flavor, n_iterations):
    points, truth = make_blobs([60, 200, 120], 10, random_state=1)
    weights = umap_weights(find_neighbours(points, 30))
    options = {"flavor": flavor, "n_iterations": n_iterations, "seed": 2**32 - 1}
    clusters = leiden(weights, resolution=0.3, **options)
    assert adjusted_rand_score(truth, clusters) == 1
    assert np.bincount(clusters).tolist() == [200, 120, 60]
    finer = leiden(weights, resolution=3, **options)
    assert finer.max() > 4
    np.testing.assert_array_equal(finer, leiden(weights, resolution=3, **options))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_map_keeps_neighbours_as_well_as_scikit_learns(scale):
    points = make_blobs(300, 6, centers=5, random_state=2)[0]
    reference = trustworthiness(points, TSNE(random_state=0).fit_transform(points))
    assert trustworthiness(points, tsne_map(scale * points, 0)) > reference - 0.01


@pytest.mark.parametrize("shape", [(1, 3), (3, 3), (4, 2), (7, 1), (12, 40)])
def test_any_handful_of_points_has_a_map(shape):
    points = np.random.default_rng(0).normal(size=shape)
    points[-2:] = points[0]
    mapped = tsne_map(points, 0)
    assert mapped.shape == (shape[0], 2)
    assert np.isfinite(mapped).all()


@pytest.mark.parametrize("of_others", [False, True])
def test_the_approximate_index_finds_nearly_all_neighbours_every_time(of_others):
    rng = np.random.default_rng(0)
    points, others = rng.normal(size=(2, 2000, 20)) + 4 * rng.integers(3, size=(2, 2000, 1))
    queries = others if of_others else None
    found, exact = (
        approximate_neighbours(points, 15, queries),
        exact_neighbours(points, 15, queries),
    )
    assert (found.indices[:, :, None] == exact.indices[:, None]).any(2).mean() > 0.97
    gaps = points[found.indices] - (others if of_others else points)[:, None]
    np.testing.assert_allclose(found.distances, np.linalg.norm(gaps, axis=2), rtol=1e-4)
    np.testing.assert_array_equal(
        approximate_neighbours(points, 15, queries).indices, found.indices
    )


def test_identical_points_all_get_approximate_neighbours():
    found = approximate_neighbours(np.repeat(np.eye(3), 500, axis=0), 60)
    assert found.indices.shape == (1500, 60)
    assert (found.indices != np.arange(1500)[:, None]).all()
    assert np.isfinite(found.distances).all()


def test_a_umap_keeps_groups_apart_and_a_line_in_order():
    rng = np.random.default_rng(0)
    points = rng.normal(0, 1, (900, 10)) + 8 * np.eye(3, 10).repeat(300, 0)
    points[:300, 5] = np.linspace(0, 60, 300)
    layout, groups = umap_map(points, 0), np.arange(900) // 300
    near = find_neighbours(layout, 10).indices
    assert (groups[near] == groups[:, None]).mean() > 0.98
    assert np.median(abs(near[:300] - np.arange(300)[:, None])) < 12
    np.testing.assert_array_equal(umap_map(points, 0), layout)
