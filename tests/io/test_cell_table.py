import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellweave.core.errors import InputError
from cellweave.io.formats.h5ad import write_h5ad
from cellweave.io.tables.cell_table import join_cell_table, read_cell_table
from tests.io.count_files import BARCODES, cells, notes

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")
A, C, T = (name.removesuffix("-1") for name in BARCODES)
G, H = "GGGGAAAACC", "GATTACAGAT"


@pytest.fixture
def table_of(tmp_path):
    def read(text, name="cells.csv"):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return read_cell_table(tmp_path / name)

    return read


def named(names, **obs):
    return cells(np.ones((len(names), 4)), names=names, **obs)


def labels(adata, names, values, **columns):
    table = pd.DataFrame({"label": list(values), **columns}, index=names)
    return "".join(join_cell_table(adata, table).obs["label"].astype(object).fillna("-"))


@pytest.mark.parametrize(
    "text",
    [
        f"cell,label\n{T},02\n{A},01\n{C},NA\n",
        f"\ufeffStudy, 2024;\r\n;\r\n Barcode ; label \r\n{T} ; 02\r\n\r\n{A};01\r\n{C};\r\n",
        f'"label"\n"{T}"\t"02"\n"{A}"\t"01"\n"{C}"\tNA\n',
        f",label\n{T},02\n{A},01\n{A},01\n{C},\n",
        f"label,Cell ID,\n02,{T},\n01,{A},\nNA,{C},\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table_of, text):
    label = join_cell_table(cells(), table_of(text, "cells.csv.gz")).obs["label"]
    assert label.iloc[[0, 2]].tolist() == ["01", "02"] and pd.isna(label.iloc[1])


def test_invisible_characters_and_rows_that_are_no_cells_change_nothing(table_of):
    text = "```csv\ncell,label,age\n,,years\na,T\xa0cell,3\nb,T cell\0,#DIV/0!\n```\n"
    assert table_of(text).fillna({"age": -1}).to_numpy().tolist() == [["T cell", 3], ["T cell", -1]]


def test_labels_stay_text_and_covariates_are_numbers(table_of):
    table = table_of("cell;label;plate;sub;age;share\na;1.0;01;1.1;30;0,5\nb;2.0;2;1.10;41;1e-2\n")
    assert table.to_dict("list") == {
        "label": ["1.0", "2.0"],
        "plate": ["01", "2"],
        "sub": ["1.1", "1.10"],
        "age": [30, 41],
        "share": [0.5, 0.01],
    }


def test_a_join_shares_matrices_changes_nothing_and_can_be_written(table_of, tmp_path):
    adata = cells(batch=list("xyz"))
    adata.raw, adata.layers["k"], adata.obsm["pca"] = adata.copy(), adata.X.copy(), np.eye(3)
    adata.uns = {"mine": 1, "cellweave": {"notes": ["Read."]}}
    table = table_of(f"cell,Batch,CD4/CD8,,n,n\n{A},p,0.5,u,1,a\n{C},q,2,v,2,b\n")
    before = table.copy()
    joined = join_cell_table(adata, table)
    for slot in (lambda a: a.X, lambda a: a.raw.X, lambda a: a.layers["k"]):
        assert np.shares_memory(slot(joined).data, slot(adata).data)
    assert table.equals(before) and list(adata.obs) == ["batch"] and notes(adata) == "Read."
    assert "Read. The cell table matched 2 of 3 cells (66.7%)" in notes(joined)
    write_h5ad(joined, tmp_path / "joined.h5ad")
    again = ad.read_h5ad(tmp_path / "joined.h5ad")
    assert again.obs.iloc[1].tolist() == ["y", "q", 2, "v", 2, "b"] and again.uns["mine"] == 1
    assert again.obs.columns[:3].tolist() == ["input_batch", "batch", "CD4_CD8"]
    assert read_cell_table(tmp_path / "joined.h5ad").equals(again.obs)


STYLES = ["{}", "{}-1", "{}.1", "sample1:{}x", "s1_{}-1", "{}-1_1"]


@pytest.mark.parametrize("ours", STYLES)
def test_barcode_styles_match_and_cells_keep_their_names(ours):
    adata = named([ours.format(barcode) for barcode in (A, C, T)])
    for theirs in STYLES:
        assert labels(adata, [theirs.format(barcode) for barcode in (T, A, G)], "tag") == "a-t"


MERGED = {"sample": ["s1"] * 3 + ["s2"] * 3, "barcode": [f"{b}-1" for b in (A, C, T, A, G, H)]}
SUFFIXED = [f"{A}-1", f"{C}-1", f"{T}-1", f"{A}-2", f"{G}-2", f"{H}-2"]


def merged():
    return named([f"{s}_{barcode}" for s, barcode in zip(*MERGED.values(), strict=True)], **MERGED)


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ([f"{s}:{b[:-2]}x" for s, b in zip(*MERGED.values(), strict=True)], {}),
        (MERGED["barcode"], {"Sample": MERGED["sample"]}),
        (MERGED["barcode"], {"batch": MERGED["sample"]}),
        (SUFFIXED, {"orig.ident": MERGED["sample"]}),
        (SUFFIXED, {}),
    ],
)
def test_a_barcode_in_two_samples_is_joined_by_sample(names, columns):
    assert labels(merged(), names, "abcdef", **columns) == "abcdef"


def test_one_sample_takes_only_its_own_rows_of_an_aggregated_table():
    assert labels(named([f"{A}-1", f"{G}-1", f"{H}-1"]), SUFFIXED, "abcdef") == "def"
    assert labels(named(SUFFIXED), [f"{A}.2", f"{C}.1", f"{T}.2"], "abc") == "-b-a--"


@pytest.mark.parametrize(
    ("adata", "names", "message"),
    [
        (merged, [A, C, G], f"'{A}' is ambiguous.*'s1_{A}-1', 's2_{A}-1'"),
        (cells, [A, A, C], "more than once, with different values"),
        (cells, ["c1", "c2", "c3"], f"only 0 of 3 cells.*'c1'.*'{A}-1'"),
    ],
)
def test_a_join_never_guesses(adata, names, message):
    with pytest.raises(InputError, match=message):
        labels(adata(), names, "abc")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{A},a\n{C},b\n", "no headings"),
        (f"cell\n{A}\n", "needs rows"),
        (f'cell,label\n{A},"T\n{C},B\n', "never closed"),
        (f"cell,label\n{A},T\n{C},B, naive\n", "more fields"),
    ],
)
def test_a_malformed_table_is_refused(table_of, text, message):
    with pytest.raises(InputError, match=message):
        table_of(text)


def test_row_numbers_from_r_do_not_shift_the_labels(table_of):
    with pytest.raises(InputError, match="only numbered"):
        join_cell_table(named(["0", "1", "2"]), table_of('"","label"\n"1",a\n"2",b\n"3",c\n'))


def test_a_sample_under_another_name_is_still_paired():
    samples = np.repeat(["ctrl", "IFN"], 3)
    adata = named([f"{s}_{b}" for s in ("ctrl", "stim") for b in BARCODES])
    assert labels(adata, BARCODES * 2, list("abcdef"), sample=samples) == "abcdef"


def test_our_own_guarded_text_and_a_column_of_types_headed_cell_are_read(table_of):
    table = table_of("name,cell\n" + "".join(f"'=c{n},'-ve\n" for n in range(30)))
    assert (table.index[0], table["cell"].iloc[0]) == ("=c0", "-ve")
