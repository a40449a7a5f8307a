import shutil
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy.io import mmread

from cellweave.core.errors import InputError
from cellweave.data.counts import find_counts
from cellweave.io.formats.h5ad import read_h5ad, write_h5ad
from cellweave.io.reading import input_files, read_counts
from tests.io.count_files import (
    BARCODES,
    COUNTS,
    IDS,
    SYMBOLS,
    cells,
    formats_folder,
    notes,
    write_mtx,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique", "ignore:.*zarr v")


@pytest.fixture
def formats(project, real_data):
    return formats_folder(project)


def assert_is_the_example(adata):
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (BARCODES, SYMBOLS)
    assert_array_equal(find_counts(adata).matrix.toarray(), COUNTS)


@pytest.mark.parametrize(
    ("h5", "folder", "shape"),
    [
        ("1.2.0/filtered_gene_bc_matrices_h5.h5", "1.2.0/filtered_gene_bc_matrices", (12, 343)),
        ("3.0.0/filtered_feature_bc_matrix.h5", "3.0.0/filtered_feature_bc_matrix", (1107, 507)),
    ],
)
def test_cell_rangers_two_formats_agree(formats, h5, folder, shape):
    one, other = (read_counts(formats / "10x" / name) for name in (h5, folder))
    assert one.shape == shape and one.X.dtype == other.X.dtype and (one.X != other.X).nnz == 0
    assert one.obs_names.equals(other.obs_names)
    pd.testing.assert_frame_equal(one.var[other.var.columns], other.var, check_dtype=False)


def test_several_genomes_lie_side_by_side(formats, tmp_path):
    adata = read_counts(formats / "10x/1.2.0/multiple_genomes.h5")
    assert adata.var["genome"].value_counts().to_dict() == {
        "another_genome": 343,
        "hg19_chr21": 343,
    }
    write_mtx(tmp_path / "filtered_gene_bc_matrices/hg19")
    write_mtx(tmp_path / "filtered_gene_bc_matrices/mm10", COUNTS[:2])
    expected = np.hstack([COUNTS, COUNTS * [[1], [1], [0]]])
    assert_array_equal(read_counts(tmp_path).X.toarray(), expected)


@pytest.mark.parametrize(
    ("given", "matrix"),
    [
        ("", "Gene/filtered"),
        ("Solo.out", "Gene/filtered"),
        ("Solo.out/Gene", "Gene/filtered"),
        ("Solo.out/GeneFull", "GeneFull/filtered"),
        ("Solo.out/Gene/raw", "Gene/raw"),
    ],
)
def test_starsolo_gives_filtered_genes_unless_told_otherwise(formats, given, matrix):
    run = formats / "starsolo_simulated"
    adata = read_counts(run / given)
    expected = mmread(run / "Solo.out" / matrix / "matrix.mtx", spmatrix=False).T.toarray()
    assert_array_equal(adata.X.toarray(), expected)
    assert matrix in notes(adata) and ("empty droplets" in notes(adata)) == ("raw" in given)


@pytest.mark.parametrize("has_filtered", [True, False])
def test_starsolo_gives_spliced_counts_of_called_cells(formats, tmp_path, has_filtered):
    solo = formats / "starsolo_simulated/Solo.out"
    for part in ["Gene/filtered", "Velocyto/raw"] + ["Velocyto/filtered"] * has_filtered:
        (tmp_path / part).mkdir(parents=True)
        for file in (solo / part).iterdir():
            shutil.copyfile(file, tmp_path / part / file.name)
    adata = read_counts(tmp_path, spliced=True)
    for layer in ("spliced", "unspliced"):
        expected = mmread(solo / f"Velocyto/filtered/{layer}.mtx", spmatrix=False).T.toarray()
        assert_array_equal(adata.layers[layer].toarray(), expected)
    with pytest.raises(InputError, match="no spliced and unspliced"):
        read_counts(solo / "Gene", spliced=True)


def test_a_loom_gives_layers_for_velocity_and_their_sum_otherwise(formats):
    path = formats / "velocyto_simulated/sample1.loom"
    with h5py.File(path) as file:
        stored = {name: layer[:].T for name, layer in file["layers"].items()}
    adata = read_counts(path, spliced=True)
    assert_array_equal(adata.layers["unspliced"].toarray(), stored["unspliced"])
    assert adata.var["gene_ids"]["Gene3"] == "G3" and adata.obs_names[0].startswith("sample1:")
    assert_array_equal(find_counts(read_counts(path)).matrix.toarray(), sum(stored.values()))


@pytest.mark.parametrize("end", ["", ".gz"])
@pytest.mark.parametrize("prefix", ["", "GSM1_", "GSM1_filtered_feature_bc_matrix_"])
def test_an_mtx_folder_under_an_odd_path(tmp_path, prefix, end):
    folder = write_mtx(tmp_path / "Zoë's [run], *1", prefix=prefix, end=end)
    matrix = folder / f"{prefix}matrix.mtx{end}"
    for path in (folder, matrix):
        assert_is_the_example(adata := read_counts(path))
        assert adata.var["gene_ids"].tolist() == IDS
    assert input_files(folder) == [folder] and set(input_files(matrix)) == set(folder.iterdir())


def test_a_cell_ranger_run_gives_its_filtered_matrix(tmp_path):
    write_mtx(tmp_path / "outs/raw_feature_bc_matrix", COUNTS + 1)
    write_mtx(tmp_path / "outs/filtered_feature_bc_matrix")
    h5py.File(tmp_path / "outs/molecule_info.h5", "w").close()
    for path in (tmp_path, tmp_path / "outs"):
        assert_is_the_example(adata := read_counts(path))
        assert "molecule_info.h5" in notes(adata) and "raw_feature_bc_matrix" in notes(adata)


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.h5", "cells é [1].zarr"])
def test_anndata_stores_keep_their_slots_but_not_an_old_record(tmp_path, name):
    adata, path = cells(label=list("abb")), tmp_path / name
    adata.raw, adata.layers["counts"], adata.obsm["pca"] = adata.copy(), adata.X, np.eye(3)
    adata.uns = {"cellweave": {"batch_key": "old", "notes": ["Old."]}, "mine": {"k": 3}}
    (adata.write_zarr if name.endswith("zarr") else adata.write_h5ad)(path)
    assert_is_the_example(found := read_counts(path))
    assert found.uns["cellweave"] == {"notes": [f"Read 3 cells and 4 features from {name}."]}
    assert found.uns["mine"] == {"k": 3} and found.raw.shape == (3, 4)
    assert "counts" in found.layers and "pca" in found.obsm


def write_old_sparse(file, key, **attributes):
    for part in ("data", "indices", "indptr"):
        file[f"{key}/{part}"] = getattr(cells().X, part)
    file[key].attrs.update(attributes)


def test_a_record_array_layout_is_read(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        for key in ("X", "raw.X"):
            write_old_sparse(file, key, h5sparse_format="csr", h5sparse_shape=(3, 4))
        rows = list(zip(BARCODES, [1, 0, 1], strict=True))
        file["obs"] = np.array(rows, [("index", "S20"), ("label", "i1")])
        file["var"] = file["raw.var"] = np.array([(s,) for s in SYMBOLS], [("index", "S9")])
        file["obsm"] = np.ones(3, [("X_pca", "f4", (2,))])
        file["uns/label_categories"] = np.array(["alpha", "beta"], "S9")
    assert_is_the_example(adata := read_counts(tmp_path / "old.h5ad"))
    assert adata.obs["label"].tolist() == ["beta", "alpha", "beta"]
    assert adata.obsm["X_pca"].shape == (3, 2) and adata.raw.var_names.tolist() == SYMBOLS


def test_a_seurat_conversion_is_read_and_can_be_written_again(tmp_path):
    frames = {"obs": BARCODES, "var": SYMBOLS[:1], "raw/var": SYMBOLS}
    with h5py.File(tmp_path / "seurat.h5ad", "w") as file:
        file["X"] = [[-1.0], [0.2], [0.8]]
        write_old_sparse(file, "raw/X", shape=(3, 4), **{"encoding-type": "csr_matrix"})
        file["raw/X"].attrs["encoding-version"] = "0.1.0"
        for key, names in frames.items():
            file[f"{key}/_index"] = names
            file[key].attrs.update({"_index": "_index", "column-order": ["_index"]})
            file[key].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        file["obs/ident"], file["obs/__categories/ident"] = [1, 0, 1], ["B", "T"]
        file["obs/ident"].attrs["categories"] = file["obs/__categories/ident"].ref
        file["obs"].attrs["column-order"] = ["ident"]
    adata = read_counts(tmp_path / "seurat.h5ad")
    assert_array_equal(find_counts(adata).matrix.toarray(), COUNTS)
    assert adata.obs["ident"].tolist() == ["T", "B", "T"]
    write_h5ad(adata, tmp_path / "again.h5ad")


def test_an_unknown_encoding_stops_the_read_only_where_it_is_needed(tmp_path):
    adata, path = cells(label=list("abb")), tmp_path / "new.h5ad"
    adata.uns, adata.obsp["graph"] = {"odd": 1, "fine": 2}, np.eye(3)
    adata.write_h5ad(path)
    with h5py.File(path, "a") as file:
        for key in ("uns/odd", "obsp/graph"):
            file[key].attrs["encoding-type"] = "from-the-future"
    assert_is_the_example(found := read_counts(path))
    assert "'uns/odd', 'obsp/graph'" in notes(found) and set(found.uns) == {"fine", "cellweave"}
    with h5py.File(path, "a") as file:
        file["obs/label"].attrs["encoding-type"] = "from-the-future"
    with pytest.raises(InputError, match=r"(?s)'obs'.*from-the-future.*'label'"):
        read_counts(path)


def test_a_damaged_h5ad_is_refused(tmp_path):
    cells().write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "a") as file:
        file["X/indices"][0] = 10**6
    with pytest.raises(InputError, match="element 'X'"):
        read_h5ad(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"truncated.*complete"):
        read_counts(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.h5ad", None, "does not exist"),
        ("a.h5ad", b"", "is empty"),
        ("a.h5ad", b"<html>", "cannot be read as an h5ad"),
        ("a.h5", b"<html>", "cannot be read as a Cell Ranger"),
        ("a.loom", b"<html>", "cannot be read as a loom"),
        ("a.loom.gz", b"x", "gunzip"),
        ("a.RDS", b"x", "R object"),
        ("a.h5seurat", b"x", "SeuratDisk"),
        ("a.xlsx", b"x", "workbook"),
        ("a.bam", b"x", "Count them first"),
        ("a.png", b"x", "not in a format"),
        ("a.csv", b",CD3E,LYZ\nc1,0,4\nc2,1,2\n", "nor a table of counts"),
        ("a.tsv", b"AAACCTGAGA\tCCGTTAGCAT\nCD3E\t0\t4\n", "nor a table of counts"),
    ],
)
def test_a_foreign_file_is_refused_with_its_cure(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_counts(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("matrix.mtx", lambda text: text[:-6], "Truncated"),
        ("matrix.mtx", lambda text: text[:-2], "Matrix Market"),
        ("matrix.mtx", lambda text: text[:-1] + " ", None),
        ("matrix.mtx", lambda text: text.replace("\n", "\r\n")[:-1], None),
        ("matrix.mtx", lambda text: text[:-1] + "\0" * 9, "not text"),
        ("matrix.mtx", lambda text: text[:-6] + "9 9 1\n", "out of bounds"),
        ("barcodes.tsv", lambda text: text[13:], "3 barcodes.*4 and 2"),
        ("barcodes.tsv", lambda text: "\ufeffx\r\n" + text.replace("\n", "\r\n"), None),
    ],
)
def test_an_altered_mtx_is_read_rightly_or_refused(tmp_path, name, change, message):
    path = write_mtx(tmp_path) / name
    path.write_bytes(change(path.read_text()).encode())
    if message is None:
        assert_is_the_example(read_counts(tmp_path))
    else:
        with pytest.raises(InputError, match=message):
            read_counts(tmp_path)


UNDER_A_CAP = """
import resource, sys, psutil
from cellweave.core.errors import InputError
from cellweave.io.junctions.reading import read_junctions
from cellweave.io.reading import read_counts
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
for read, path in [*((read_counts, p) for p in sys.argv[1:]), (read_junctions, sys.argv[1])]:
    try:
        read(path)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_small_files_that_declare_too_much_are_refused_under_a_memory_cap(tmp_path):
    for name in ("cells.h5ad", "entries.h5ad"):
        cells().write_h5ad(tmp_path / name)
    cells().write_zarr(tmp_path / "cells.zarr")

    zarr.open_group(tmp_path / "cells.zarr", use_consolidated=False)["X"].attrs["shape"] = [
        10**12,
        4,
    ]
    zarr.consolidate_metadata(tmp_path / "cells.zarr")
    with h5py.File(tmp_path / "cells.h5ad", "a") as file:
        file["X"].attrs["shape"] = (10**12, 4)
    with h5py.File(tmp_path / "entries.h5ad", "a") as file:
        del file["X/data"]
        file.create_dataset("X/data", (10**14,), "f4", chunks=True)
    with h5py.File(tmp_path / "entries.h5", "w") as file:
        file["matrix/shape"], file["matrix/barcodes"], file["matrix/indptr"] = [4, 3], [1], [0]
        file.create_dataset("matrix/data", (10**12,), "i4", chunks=True)
    with h5py.File(tmp_path / "entries.loom", "w") as file:
        file.create_dataset("matrix", (10**6, 10**6), "f4", chunks=True)
        file["row_attrs/Gene"] = file["col_attrs/CellID"] = [1]
    head = "%%MatrixMarket matrix coordinate integer general\n"
    (tmp_path / "cells.mtx").write_text(f"{head}4 {10**12} 1\n1 1 1\n")
    (tmp_path / "entries.mtx").write_text(f"{head}4 3 {10**12}\n1 1 1\n")
    paths = sorted(tmp_path.iterdir())
    command = [sys.executable, "-c", UNDER_A_CAP, *paths]
    lines = subprocess.check_output(command, text=True, timeout=60).splitlines()
    for path, line in zip([*paths, paths[0]], lines, strict=True):
        assert ("declares 1,000,000,000,000" if path.stem == "cells" else " GB ") in line
