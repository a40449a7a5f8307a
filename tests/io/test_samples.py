import anndata as ad
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from cellweave.core.errors import InputError
from cellweave.data.counts import find_counts
from cellweave.io.formats.h5ad import write_h5ad
from cellweave.io.reading import input_files, read_counts
from tests.io.count_files import BARCODES, COUNTS, IDS, SYMBOLS, cells, notes, write_mtx

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")
BOTH = np.vstack([COUNTS, COUNTS + 1])


def assert_is_both(adata, names=("a", "b")):
    assert adata.obs_names.tolist() == [f"{s}_{barcode}" for s in names for barcode in BARCODES]
    assert adata.obs["sample"].tolist() == np.repeat(names, 3).tolist()
    assert adata.obs["barcode"].tolist() == BARCODES * 2 and adata.var_names.tolist() == SYMBOLS
    assert_array_equal(find_counts(adata).matrix.toarray(), BOTH)


@pytest.mark.parametrize(
    ("filtered", "raw"),
    [
        ("{}/outs/filtered_feature_bc_matrix/", "{}/outs/raw_feature_bc_matrix/"),
        ("{}_filtered_feature_bc_matrix/", "{}_raw_feature_bc_matrix/"),
        ("{}_Solo.out/Gene/filtered/", "{}_Solo.out/Gene/raw/"),
        ("./{}_", "./{}_raw_"),
    ],
)
def test_samples_that_share_barcodes_stay_distinct(tmp_path, filtered, raw):
    for name, counts in {"b": COUNTS + 1, "a": COUNTS}.items():
        for layout, values in ((filtered, counts), (raw, counts + 7)):
            folder, prefix = layout.format(name).rsplit("/", 1)
            write_mtx(tmp_path / folder, values, prefix, ".gz")
    (tmp_path / "c.rds").write_text("x")
    assert_is_both(adata := read_counts(tmp_path))
    assert adata.obs["batch"].tolist() == list("aaabbb") and "'c.rds'" in notes(adata)


@pytest.mark.parametrize(
    "text",
    [
        "sample,path,batch,age\nb,x y,01,30\na,z,02,41.5\n",
        "\ufeffStudy;;;\r\n\r\nSample; File Path ;BATCH;age\r\nb;x y;01;30\r\na;z;02;41,5\r\n",
        '"name"\t"folder"\t"Batch"\t"age"\n"1"\t"b"\t"x y"\t"01"\t30\n"2"\t"a"\t".\\z"\t"02"\t41.5',
    ],
)
def test_a_sheet_gives_order_batches_and_columns(tmp_path, text):
    paths = [write_mtx(tmp_path / "x y"), write_mtx(tmp_path / "z", COUNTS + 1)]
    (sheet := tmp_path / "samples.csv").write_bytes(text.encode())
    assert_is_both(adata := read_counts(sheet), ("b", "a"))
    assert adata.obs["batch"].tolist() == ["01"] * 3 + ["02"] * 3
    assert adata.obs["age"].tolist() == [30] * 3 + [41.5] * 3
    assert input_files(sheet) == [sheet, *paths]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,a\nb,gone", "do not exist: 'b'"),
        ("a,a\na,b", "'a' twice"),
        ("a,a\nb,./a", "for both 'a' and 'b'"),
        ("a,a\nb,", "needs a name and a path"),
        ("a,.", "several samples"),
        ("a,samples.csv", "Sample 'a'.*not in a format"),
    ],
)
def test_a_bad_sheet_is_refused(tmp_path, rows, message):
    for name in "ab":
        write_mtx(tmp_path / name)
    (sheet := tmp_path / "samples.csv").write_text(f"sample,path\n{rows}")
    with pytest.raises(InputError, match=message):
        input_files(sheet)
        read_counts(sheet)


def test_genes_are_joined_by_id_whatever_their_order_and_symbols(tmp_path):
    write_mtx(tmp_path / "a")
    ids = ["ENSG09", "ENSG03.2", "ENSG02.7", "ENSG01.1"]
    write_mtx(tmp_path / "b", ids=ids, symbols=["NEW", "TBCE", "RENAMED", "CD3E"])
    by_id = cells(genes=IDS[::-1])
    by_id.write_h5ad(tmp_path / "0.h5ad")
    adata = read_counts(tmp_path)[:, :]
    # Each of the other two genes is unlisted in some sample.
    order = [adata.var["gene_ids"].tolist().index(name) for name in IDS[:3]]
    assert adata.var_names[order].tolist() == SYMBOLS[:3] and adata.n_vars == 3
    assert adata.X.toarray()[::3, order].tolist() == [[4, 3, 0], [1, 0, 3], [4, 3, 0]]
    assert "joined by id: 3 of 5" in notes(adata)


@pytest.mark.parametrize("genes", [IDS, [name.title() for name in SYMBOLS]])
def test_samples_with_other_genes_are_refused(tmp_path, genes):
    cells().write_h5ad(tmp_path / "a.h5ad")
    cells(genes=genes).write_h5ad(tmp_path / "b.h5ad")
    with pytest.raises(InputError, match="share only 0% of their genes"):
        read_counts(tmp_path)


@pytest.mark.parametrize("slot", ["layer", "raw", "nowhere"])
def test_counts_are_taken_from_where_each_sample_keeps_them(tmp_path, slot):
    write_mtx(tmp_path / "a")
    other = cells(COUNTS + 1, Batch=list("xyx"), kept=[True, False, True])
    if slot == "layer":
        other.layers["counts"] = other.X.copy()
    elif slot == "raw":
        other.raw = other.copy()
    other.X = other.X.toarray() - 2.5
    other.write_h5ad(tmp_path / "b.h5ad")
    if slot == "nowhere":
        with pytest.raises(InputError, match="Sample 'b': No raw counts"):
            read_counts(tmp_path)
        return
    write_h5ad(read_counts(tmp_path), tmp_path / "merged.h5ad")
    assert_is_both(adata := ad.read_h5ad(tmp_path / "merged.h5ad"))
    assert adata.obs["input_Batch"].tolist()[3:] == list("xyx")
    assert adata.obs["batch"].tolist() == list("aaabbb")


def test_layers_that_every_sample_has_can_still_be_chosen(tmp_path):
    for name, counts in {"a": COUNTS, "b": COUNTS + 1}.items():
        adata = cells(counts + 3)
        adata.layers["spliced"], adata.layers["unspliced"] = counts, counts + 5
        adata.raw = cells(counts + 9)
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
    merged = read_counts(tmp_path)
    for slot, offset in {"X": 3, "spliced": 0, "raw": 9}.items():
        assert_array_equal(find_counts(merged, slot).matrix.toarray(), BOTH + offset)
    assert_array_equal(read_counts(tmp_path, spliced=True).layers["unspliced"].toarray(), BOTH + 5)
    cells().write_h5ad(tmp_path / "c.h5ad")
    with pytest.raises(InputError, match=r"Sample 'a'.*different counts"):
        read_counts(tmp_path)
    with pytest.raises(InputError, match="'c' lack the layers"):
        read_counts(tmp_path, spliced=True)


@pytest.mark.parametrize(
    "places",
    [
        ["1/1/", "1/2/", "2/1/", "2/2/"],
        ["./", "./GSM2_", "./GSM3_"],
        ["ctrl/", "ctrl/rep1/outs/filtered/", "ctrl/rep2/outs/filtered/"],
        ["AB/outs/filtered/", "SJ/outs/filtered/"],
    ],
)
def test_no_sample_is_taken_for_another_form_of_one(tmp_path, places):
    for number, place in enumerate(places):
        folder, prefix = place.rsplit("/", 1)
        write_mtx(tmp_path / folder, COUNTS + number, prefix)
    adata = read_counts(tmp_path)
    assert adata.obs["sample"].nunique() == len(places)
    assert adata.X.sum() == sum((COUNTS + number).sum() for number in range(len(places)))


def test_a_sample_without_its_matrix_is_refused(tmp_path):
    for prefix in ("a_", "b_"):
        write_mtx(tmp_path, COUNTS, prefix)
    (tmp_path / "b_matrix.mtx").unlink()
    with pytest.raises(InputError, match=r"b_barcodes.* count matrix"):
        read_counts(tmp_path)


def test_a_gene_panel_is_not_filled_up_with_zeros(small, tmp_path):
    small.write_h5ad(tmp_path / "all.h5ad")
    small[:, np.argsort(small.X.sum(0).A1)[:30]].write_h5ad(tmp_path / "panel.h5ad")
    with pytest.raises(InputError, match="'panel' lacks the genes"):
        read_counts(tmp_path)


def test_columns_join_in_any_case_and_repeated_cells_are_pointed_out(small, tmp_path):
    small.write_h5ad(tmp_path / "a.h5ad")
    small.obs = small.obs.rename(columns=str.title)
    small.write_h5ad(tmp_path / "b.h5ad")
    adata = read_counts(tmp_path)
    assert adata.obs["label"].tolist() == 2 * small.obs["Label"].tolist()
    assert "'a', 'b' hold cells with the same barcodes" in notes(adata)


@pytest.mark.filterwarnings("ignore:.*zarr")
def test_a_zarr_store_that_lacks_a_file_is_refused(small, tmp_path):
    small.write_zarr(tmp_path / "a.zarr")
    store = zarr.open_group(tmp_path / "a.zarr", use_consolidated=False)
    ad.io.write_elem(store, "X", small.X, dataset_kwargs={"chunks": (1000,)})
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    assert read_counts(tmp_path / "a.zarr").X.sum() == small.X.sum()
    next((tmp_path / "a.zarr/X/indices").rglob("[0-9]")).unlink()
    with pytest.raises(InputError, match="lacks some files"):
        read_counts(tmp_path / "a.zarr")
