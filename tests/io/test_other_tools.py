"""Other tools' and vendors' files give the same counts as a clean h5ad file."""

import gzip

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import write_elem
from scipy import sparse
from scipy.io import mmwrite

from cellweave import read
from cellweave.core.errors import InputError
from cellweave.data.counts import find_counts
from cellweave.io.tables.cell_table import read_cell_table
from cellweave.methods.velocity.layers import values_of
from tests.io.count_files import notes

RNG = np.random.default_rng(0)
GENES = ["ACTB", "GAPDH", "B2M", "RPL3", "RPS4", "MT-CO1", *(f"G{n}" for n in range(14))]
IDS = [f"ENSG{n:011}" for n in range(20)]
CELLS = ["".join(row) + "-1" for row in RNG.choice(list("ACGT"), (12, 16))]
COUNTS = RNG.poisson(3, (12, 20))
TABLE = pd.DataFrame(COUNTS, CELLS, GENES)


def assert_read(path, **options):
    adata = read(path, **options)
    found = find_counts(adata, check=False)
    assert (adata.obs_names.tolist(), found.var.index.tolist()) == (CELLS, GENES)
    np.testing.assert_array_equal(found.matrix.toarray(), COUNTS)
    return adata


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if isinstance(content, np.ndarray):
            mmwrite(folder / name, sparse.coo_array(content))
        else:
            (folder / name).write_text(content if isinstance(content, str) else "\n".join(content))
    return folder


def triple(counts=COUNTS, cells=CELLS):
    return {"matrix.mtx": counts.T, "barcodes.tsv": cells, "features.tsv": GENES}


FEATURE_COUNTS = TABLE.T.rename_axis("Geneid")
FEATURE_COUNTS.insert(0, "Length", 900)
TABLES = {
    "genes as rows": TABLE.T.to_csv(),
    "cells as rows": TABLE.to_csv(),
    "from R": TABLE.T.to_csv(sep="\t", index_label=False),
    "spaces": TABLE.T.to_csv(sep=" ", index_label=False, quoting=2),
    "spreadsheet": "\ufeffCounts;;\r\n\r\n" + TABLE.T.astype(float).to_csv(sep=";", decimal=","),
    "featureCounts": "# Program:featureCounts\n" + FEATURE_COUNTS.to_csv(sep="\t"),
    "names last": TABLE.assign(Total=9).T.assign(gene=lambda t: t.index).to_csv(index=False),
    "ends in tabs": TABLE.T.to_csv(sep="\t").replace("\n", "\t\n").replace("\t\n", "\n", 1),
    "with metadata": TABLE.assign(nCount_RNA=99, cluster=1).to_csv(),
    "numbered rows": TABLE.reset_index(names="barcode").to_csv(),
    "HTSeq": TABLE.assign(__no_feature=99).T.to_csv() + ",,,\n",
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_of_counts(tmp_path, kind):
    (tmp_path / "GSE1.txt.gz").write_bytes(gzip.compress(TABLES[kind].encode()))
    assert_read(tmp_path / "GSE1.txt.gz")
    assert_read(tmp_path)


def test_a_table_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="empty fields in the row of 'G13'"):
        read(write(tmp_path, {"a.csv": TABLES["genes as rows"][:-7]}) / "a.csv")


def test_a_transposed_file_is_turned_and_a_transposed_object_refused(tmp_path):
    (turned := ad.AnnData(TABLE.T)).write_h5ad(tmp_path / "a.h5ad")
    assert "turned" in notes(assert_read(tmp_path / "a.h5ad"))
    with pytest.raises(InputError, match="transposed"):
        find_counts(turned)


VAR = pd.DataFrame({"gene_id": IDS, "gene_name": GENES})
OBS = pd.DataFrame({"bc_wells": CELLS, "sample": "s"})
FOLDERS = {
    "headings": triple() | {"features.tsv": VAR.to_csv(sep="\t", index=False)},
    "R's headings": triple()
    | {"features.tsv": VAR.to_csv(sep="\t", header=["V1", "V2"], index=False)},
    "odd heading": triple(cells=["what we saw", *CELLS]),
    "Parse": {
        "count_matrix.mtx": COUNTS,
        "all_genes.csv": VAR.to_csv(index=False),
        "cell_metadata.csv": OBS.to_csv(index=False),
    },
    "R's write.csv": {"a_counts.mtx": COUNTS.T, "a_genes.csv": VAR.to_csv(), "cells.csv": CELLS},
    "kb-python": {
        "cells_x_genes.mature.mtx": COUNTS // 3,
        "cells_x_genes.nascent.mtx": COUNTS // 3,
        "cells_x_genes.ambiguous.mtx": COUNTS - 2 * (COUNTS // 3),
        "cells_x_genes.barcodes.txt": CELLS,
        "cells_x_genes.genes.txt": IDS,
        "cells_x_genes.genes.names.txt": GENES,
    },
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_matrix_with_other_lists(tmp_path, kind):
    assert_read(write(tmp_path, FOLDERS[kind]))


def test_kb_pythons_ambiguous_counts_are_spliced(tmp_path):
    layers = read(write(tmp_path, FOLDERS["kb-python"]), spliced=True).layers
    np.testing.assert_array_equal(layers["spliced"].toarray(), COUNTS - COUNTS // 3)
    adata = ad.AnnData(3 * COUNTS, layers={"mature": COUNTS, "ambiguous": 2 * COUNTS})
    np.testing.assert_array_equal(values_of(adata, "mature").toarray(), 3 * COUNTS)
    assert find_counts(adata, check=False).slot == "X"


def test_older_starsolo_has_three_values_on_a_line(tmp_path):
    lines = [f"{g + 1} {c + 1} {COUNTS[c, g] - 1} 1 0" for c, g in np.argwhere(COUNTS)]
    head = ["%%MatrixMarket matrix coordinate integer general", "%", f"20 12 {len(lines)}"]
    write(tmp_path / "Velocyto" / "filtered", triple() | {"matrix.mtx": head + lines})
    unspliced = assert_read(tmp_path, spliced=True).layers["unspliced"]
    np.testing.assert_array_equal(unspliced.toarray(), COUNTS > 0)


def test_aggr_gives_its_samples(tmp_path):
    cells = [f"{name[:-1]}{1 + number % 2}" for number, name in enumerate(CELLS)]
    matrix = write(tmp_path / "outs/count/filtered_feature_bc_matrix", triple(cells=cells))
    assert read(matrix).obs["batch"].tolist() == ["1", "2"] * 6
    write(tmp_path / "outs", {"aggregation.csv": "sample_id,molecule_h5,sex\nA,a,f\nB,b,m\n"})
    obs = read(tmp_path).obs
    assert (obs["batch"].tolist(), obs["sex"].tolist()) == (["A", "B"] * 6, ["f", "m"] * 6)


def test_multi_gives_its_samples_and_not_their_pool(tmp_path):
    write(tmp_path / "outs/filtered_feature_bc_matrix", triple())
    for name, rows in [("A", slice(5)), ("B", slice(5, 11))]:
        folder = tmp_path / f"outs/per_sample_outs/{name}/sample_filtered_feature_bc_matrix"
        write(folder, triple(COUNTS[rows], CELLS[rows]))
    assert read(tmp_path).obs["batch"].tolist() == ["A"] * 5 + ["B"] * 6


def test_mudata_and_seuratdisk(tmp_path):
    with h5py.File(tmp_path / "a.h5mu", "w") as file:
        write_elem(file, "obs", pd.DataFrame({"donor": "d"}, CELLS))
        write_elem(file.create_group("mod"), "rna", ad.AnnData(TABLE))
    assert set(assert_read(tmp_path / "a.h5mu").obs["donor"]) == {"d"}
    ad.AnnData(-TABLE).write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        file.pop("raw", None)
        write_elem(file.create_group("raw"), "X", COUNTS)
        file["raw/var/_index"] = np.array(GENES, object)
    assert_read(tmp_path / "a.h5ad")


def test_absent_chunks_of_a_dense_zarr_are_counted(tmp_path):
    ad.AnnData(TABLE).write_zarr(store := tmp_path / "a.zarr", chunks=(4, 20))
    next(p for p in (store / "X").rglob("[0-9]*") if p.is_file()).unlink()
    assert "chunks of '/X' are absent" in notes(read(store))


@pytest.mark.parametrize(
    "rows, reads",
    [("a;1.200;0,5\nb;950;1,25", [1200, 950]), ("a;1.200;1\nb;950;2", ["1.200", "950"])],
)
def test_a_point_may_group_thousands(tmp_path, rows, reads):
    table = read_cell_table(write(tmp_path, {"t.csv": f"cell;reads;dose\n{rows}"}) / "t.csv")
    assert table["reads"].tolist() == reads
