"""Counts that stay on disk give what counts in memory give."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cellweave
from cellweave import HVAE
from cellweave.core import limits
from cellweave.core.errors import InputError
from cellweave.data.counts import find_counts
from cellweave.data.large import streamed
from cellweave.data.large.stored import set_aside
from cellweave.data.large.streamed import StreamedCounts, columns_of
from cellweave.methods.splicing import differential_sums
from cellweave.methods.splicing.simulation import simulate_splicing

GENES = "preprocess.n_top_genes=5,preprocess.min_counts=1"


@pytest.fixture
def stream(monkeypatch):
    """From its call on, every matrix is too large, and none with all the genes may be loaded."""

    def to_memory(counts, load=StreamedCounts.to_memory):
        assert counts.shape[1] < 100
        return load(counts)

    def start():
        monkeypatch.setattr(limits, "MAX_HELD_BYTES", 0)
        monkeypatch.setattr(streamed, "_BLOCK_ROWS", 70)
        for name in ("to_memory", "tocsr"):
            monkeypatch.setattr(StreamedCounts, name, to_memory)

    return start


@given(st.integers(0, 99), st.lists(st.integers(0, 29), max_size=40))
def test_any_rows_are_those_of_the_matrix(seed, rows):
    rng, rows = np.random.default_rng(seed), np.array(rows, int)
    dense = rng.poisson(0.2, (30, 9))
    counts, mask, columns = set_aside(dense), rng.random(30) < 0.5, rng.permutation(9)[: seed % 9]
    np.testing.assert_array_equal(counts[rows].toarray(), dense[rows])
    view, expected = columns_of(counts[mask], columns), dense[mask][:, columns]
    np.testing.assert_array_equal(counts[mask][:, columns].toarray(), expected)
    np.testing.assert_array_equal(view.to_memory().toarray(), expected)
    for axis in (0, 1):
        np.testing.assert_array_equal(view.sum(axis), expected.sum(axis))
        np.testing.assert_array_equal(view.getnnz(axis), np.count_nonzero(expected, axis))


@pytest.mark.slow
def test_every_gene_pipeline_gives_the_same_from_disk(run, small, source, tmp_path, stream):
    small = small[np.argsort(small.obs["batch"].to_numpy(), kind="stable")].copy()
    small.X = sparse.csr_matrix(small.X.multiply(np.arange(240)[:, None] != 7))
    small.write_h5ad(source, compression="gzip")
    small.obs["batch"] = "new"
    small.write_h5ad(tmp_path / "new.h5ad")

    def results(name):
        folder, new = tmp_path / name, tmp_path / f"new {name}"
        for pipeline in ("hvae", "cleanup", "supervised"):
            run(f"output={folder},{GENES}", pipeline=pipeline)
        query = f"input={tmp_path / 'new.h5ad'},reference={folder},output={new}"
        run(query, "--pipelines", "hvae_predict,supervised_predict", pipeline=None)
        files = sorted(folder.glob("*/*.npz")) + sorted(new.glob("*/*.npz"))
        markers = (folder / "cleanup" / "markers.csv").read_text()
        return [dict(np.load(file)) for file in files], markers

    expected = results("held")
    stream()
    np.testing.assert_equal(results("streamed"), expected)
    held, lean = (ad.read_h5ad(tmp_path / n / "cleanup/cells.h5ad") for n in ("held", "streamed"))
    pd.testing.assert_frame_equal(lean.obs, held.obs)
    assert lean.X is None
    assert (ad.read_h5ad(tmp_path / "streamed" / "cells.h5ad").X != held.X).nnz == 0
    assert lean.uns["cellweave"]["input_rows"].tolist() == [n for n in range(240) if n != 7]

    small.write_h5ad(source)
    assert "moved or changed" in run(
        f"input=null,output={tmp_path / 'streamed'}", pipeline="cleanup", fails=True
    )


def test_junction_reads_give_the_same_from_disk(run, source, tmp_path, stream, monkeypatch):
    simulate_splicing(120, 60).write_h5ad(source)
    monkeypatch.setattr(differential_sums, "_ENTRIES", 500)

    def results(name):
        folder, new = tmp_path / name, tmp_path / f"new {name}"
        run(f"output={folder},batch_key=sample,splice_vae.max_steps=20", pipeline="splice_vae")
        run(f"reference={folder},output={new}", pipeline="splice_vae_predict")
        return [
            (ad.read_h5ad(part / "psi.h5ad").X, (part / "differential.csv").read_text())
            for part in (folder / "splice_vae", new / "splice_vae_predict")
        ]

    expected = results("held")
    stream()
    np.testing.assert_equal(results("streamed"), expected)
    assert ad.read_h5ad(tmp_path / "streamed" / "splice_vae" / "cells.h5ad").X is None


def test_a_streamed_query_keeps_its_counts(run, small, output, stream):
    stream()
    run("preprocess.query_fraction=0.4", pipeline="preprocess")
    query = ad.read_h5ad(output / "preprocess" / "query.h5ad")
    np.testing.assert_array_equal(query.X.toarray(), small[query.obs_names].X.toarray())
    some = cellweave.read(output / "preprocess" / "query.h5ad")[:5, 60:].copy()
    np.testing.assert_array_equal(some.X.toarray(), query.X[:5, 60:].toarray())


@pytest.mark.parametrize("form", ["dense", "csc", "zarr", "layer", "raw", "samples"])
def test_every_layout_streams(small, tmp_path, stream, form):
    expected, path = small.X.toarray(), tmp_path / "cells.h5ad"
    if form in ("dense", "csc"):
        small.X = expected if form == "dense" else small.X.tocsc()
    elif form == "layer":
        small.layers["counts"], small.X = small.X, small.X.log1p()
    elif form == "raw":
        small.raw, small.X = small.copy(), small.X.log1p()
    if form == "zarr":
        small.write_zarr(path := tmp_path / "cells.zarr")
    elif form == "samples":
        small[:100].write_h5ad(tmp_path / "a.h5ad")
        small[100:, ::-1].write_h5ad(tmp_path / "b.h5ad")
    else:
        small.write_h5ad(path)
    stream()
    counts = find_counts(cellweave.read(tmp_path if form == "samples" else path)).matrix
    assert isinstance(counts, StreamedCounts)
    np.testing.assert_array_equal(counts[:].toarray(), expected)


def test_a_bad_value_in_the_last_block_is_named(small, source, stream):
    small.X = small.X.astype(np.float32)
    small.X.data[-1] = np.nan
    small.write_h5ad(source)
    stream()
    with pytest.raises(InputError, match=f"NaN .* cell '{small.obs_names[-1]}'"):
        find_counts(cellweave.read(source))


def test_a_backed_anndata_trains_from_disk(small, source, stream):
    def embedding(adata):
        HVAE.setup_anndata(adata)
        model = HVAE(adata)
        model.train(device="cpu", max_steps=10)
        return model.get_latent_representation()

    stream()
    np.testing.assert_array_equal(embedding(ad.read_h5ad(source, backed="r")), embedding(small))
