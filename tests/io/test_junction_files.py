import gzip
import os
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellweave.core.errors import InputError
from cellweave.data.junctions.events import JunctionFilters, group_into_events
from cellweave.data.junctions.layers import COUNTS_LAYER, EVENT, TOTALS_LAYER
from cellweave.io.junctions.reading import read_junctions

# A skipped exon's three introns, and one that shares no site.
INTRONS = [(101, 200), (101, 400), (301, 400), (901, 990)]
NAMES = [f"chr1:{start}-{end}" for start, end in INTRONS]
READS = np.array([[9, 4, 8, 20], [3, 11, 2, 0]])


def star(start, end, reads, strand="+"):
    return f"chr1\t{start}\t{end}\t{'.+-'.index(strand)}\t1\t1\t{reads}\t5\t30\n"


def leafcutter(start, end, reads, strand="+"):
    return f"chr1\t{start - 1}\t{end}\t.\t{reads}\t{strand}\n"


def regtools(start, end, reads, strand="+"):
    span = f"{start - 1 - 30}\t{end + 45}"
    blocks = f"2\t30,45\t0,{end - start + 31}"
    return f"chr1\t{span}\tJUNC1\t{reads}\t{strand}\t{span}\t255,0,0\t{blocks}\n"


def table(tool, reads):
    return "".join(tool(*intron, n) for intron, n in zip(INTRONS, reads, strict=True) if n)


def write(folder, files):
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        zipped = name.endswith(".gz") and isinstance(content, str)
        (folder / name).write_bytes(gzip.compress(data) if zipped else data)
    return folder


def assert_is_the_example(adata):
    assert adata.obs_names.tolist() == ["a", "b"]
    assert adata.var_names.tolist() == NAMES
    assert adata.var.to_numpy().tolist() == [["chr1", *intron, "+"] for intron in INTRONS]
    assert adata.X.dtype == np.int32 and adata.X.has_canonical_format and not adata.layers
    np.testing.assert_array_equal(adata.X.toarray(), READS)


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        (star, "{}SJ.out.tab"),
        (star, "{}_SJ.out.tab.gz"),
        (star, "{}/SJ.out.tab"),
        (leafcutter, "{}.bam.junc"),
        (regtools, "{}.junc"),
        (regtools, "{}.bed.gz"),
        (regtools, "{}/junctions.bed"),
    ],
)
def test_every_tool_and_layout_gives_the_same_introns(tmp_path, tool, name):
    files = {name.format(cell): table(tool, k) for cell, k in zip("ab", READS, strict=True)}
    files |= {
        ".DS_Store": b"\0\xff",
        "a/Log.final.out": "Number of input reads |\t5\n",
        "a.bam": b"\x1f\x8b\xff",
        "a_STARpass1/SJ.out.tab": star(1, 50, 5),
    }
    assert_is_the_example(read_junctions(write(tmp_path, files)))


@pytest.mark.parametrize("tool", [star, leafcutter, regtools])
def test_files_as_people_save_them(tmp_path, tool):
    backwards = "".join(reversed(table(tool, READS[0]).splitlines(keepends=True)))
    files = {
        "a.junc": "\ufeff" + backwards.replace("\n", "\t\r\n\r\n"),
        "b.junc": "track name=j\n# made today\nchrom\tstart\tend\n" + table(tool, READS[1]).strip(),
    }
    assert_is_the_example(read_junctions(write(tmp_path, files)))


def test_an_intron_is_one_junction_whatever_its_strands(tmp_path):
    listed = [(101, 1, "?"), (101, 2, "-"), (151, 3, "+"), (151, 4, "-"), (171, 5, "?")]
    text = "".join(regtools(start, 400, reads, strand) for start, reads, strand in listed)
    adata = read_junctions(write(tmp_path, {"a.junc": text, "b.junc": ""}))
    assert adata.var["strand"].tolist() == ["-", ".", "."]
    assert adata.X.toarray().tolist() == [[3, 7, 5], [0, 0, 0]]
    assert "list no junctions: 'b'" in adata.uns["cellweave"]["notes"][-1]


def test_a_file_of_several_barcodes_is_several_cells(tmp_path):
    text = f"{regtools(101, 200, 6)[:-1]}\t3\tCC:2,AA:3,?:1\n{regtools(101, 400, 1)[:-1]}\t1\tCC:1"
    adata = read_junctions(write(tmp_path, {"run.junc": text}))
    assert adata.to_df().T.to_dict("list") == {"run_AA": [3, 0], "run_CC": [2, 1]}


GOOD = star(101, 200, 5)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "It is empty"),
        ({"genes.tsv": "ACTB\t5\n"}, "has no STAR.*'genes.tsv'"),
        ({"a.junc": "\n"}, "are empty"),
        ({"a.tab": GOOD, "b.junc": leafcutter(1, 90, 1)}, "mixed.*a.tab is from STAR.*b.junc"),
        ({"a.junc": GOOD, "a.junc.gz": GOOD}, "both cell 'a'"),
        ({"a.junc": GOOD, "b.junc": GOOD.removeprefix("chr")}, "both '1' and 'chr1'"),
        ({"a.junc": GOOD + "\n" + GOOD[:14]}, "a.junc, line 3: it has fewer than 9"),
        ({"a.junc": "\n" + GOOD + GOOD[:-1] + GOOD}, "a.junc cannot be read.*line 3"),
        ({"a.junc": GOOD + star(101, 400, -1)}, "line 2: the read count"),
        ({"a.junc": GOOD + star(101, 400, 0.5)}, "line 2: the read count"),
        ({"a.junc": star("x", 400, 1) + GOOD}, "line 1: the start"),
        ({"a.junc": star(400, 101, 1)}, "ends before"),
        ({"a.junc": leafcutter(101, 400, 1, "x")}, "strand"),
        ({"a.junc": regtools(101, 400, 1).replace("30,45", "30")}, "two anchor"),
        ({"a.junc": GOOD.replace("\t", ",")}, "number of columns.* is 1"),
        ({"a.junc": GOOD.encode("utf-16")}, "not UTF-8"),
        ({"a.junc.gz": gzip.compress(GOOD.encode())[:-9]}, "a.junc.gz cannot be read"),
        ({"a.bed.gz": gzip.compress(GOOD.encode() * 9)[:-6]}, "a.bed.gz cannot be read"),
        ({"s/SJ.out.tab": GOOD, "s/Solo.out/x": ""}, "no STARsolo SJ matrix"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_junctions(write(tmp_path, files))


MATRIX = "%%MatrixMarket matrix coordinate integer general\n%\n4 3 8\n" + (
    "1 1 3\n2 1 11\n3 1 2\n1 2 1\n1 3 9\n2 3 4\n3 3 8\n4 3 20\n"
)
SOLO = {
    "Solo.out/SJ/raw/matrix.mtx": MATRIX,
    "Solo.out/SJ/raw/barcodes.tsv": "b\nempty\na\n",
    "Solo.out/SJ/raw/features.tsv": table(star, READS[0]),
    "Solo.out/Gene/filtered/barcodes.tsv": "a\nb\n",
}


@pytest.mark.parametrize("below", ["", "Solo.out", "Solo.out/SJ", "Solo.out/SJ/raw"])
def test_starsolo_gives_its_called_cells(tmp_path, below):
    assert_is_the_example(read_junctions(write(tmp_path, SOLO) / below))


def test_starsolo_zipped_and_saved_on_windows(tmp_path):
    files = {f"{name}.gz": "\ufeff" + text.replace("\n", "\r\n") for name, text in SOLO.items()}
    assert_is_the_example(read_junctions(write(tmp_path, files)))


def test_starsolo_with_several_ways_to_count_umis_names_them(tmp_path):
    files = {name.replace("matrix.mtx", "umiDedup-Exact.mtx"): text for name, text in SOLO.items()}
    with pytest.raises(InputError, match=r"'umiDedup-Exact\.mtx'\. Copy"):
        read_junctions(write(tmp_path, files))


def test_starsolo_that_was_moved(tmp_path):
    link = write(tmp_path, SOLO) / "Solo.out/SJ/raw/features.tsv"
    link.unlink()
    link.symlink_to(tmp_path / "gone" / "run_SJ.out.tab")
    with pytest.raises(InputError, match="broken link"):
        read_junctions(tmp_path / "Solo.out")
    write(tmp_path, {"run_SJ.out.tab": table(star, READS[0])})
    assert_is_the_example(read_junctions(tmp_path / "Solo.out"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("SJ/raw/matrix.mtx", None, "--soloFeatures"),
        ("SJ/raw/matrix.mtx", "", "Matrix Market"),
        ("SJ/raw/matrix.mtx", MATRIX[:-7], "7 of the 8 entries"),
        ("SJ/raw/matrix.mtx", MATRIX[:-4], "three numbers"),
        ("SJ/raw/matrix.mtx", MATRIX.replace("4 3 20", "5 3 20"), "outside"),
        ("SJ/raw/matrix.mtx", MATRIX.replace(" 20", " -2"), "matrix.mtx.*cell 'a'.*negative"),
        ("SJ/raw/features.tsv", GOOD, "4 junctions and 3 barcodes.*1 and 3"),
        ("SJ/raw/features.tsv", "ENSG1\tACTB\tGene Expression\n", "gene counts"),
        ("Gene/filtered/barcodes.tsv", None, "empty droplets"),
        ("Gene/filtered/barcodes.tsv", "a\nz\n", "lacks: 'z'"),
    ],
)
def test_bad_starsolo_output_is_refused(tmp_path, name, content, message):
    files = SOLO | {f"Solo.out/{name}": content}
    with pytest.raises(InputError, match=message):
        read_junctions(write(tmp_path, {n: c for n, c in files.items() if c is not None}))


def example(reads=READS, introns=INTRONS, **var):
    start, end = zip(*introns, strict=True)
    names = [f"chr1:{s}-{e}" for s, e in introns]
    var = pd.DataFrame({"chrom": "chr1", "start": start, "end": end} | var, index=names)
    obs = pd.DataFrame({"label": ["x", "y"]}, index=["a", "b"])
    return ad.AnnData(sparse.csr_matrix(reads), obs, var, obsm={"pca": np.eye(2)})


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_an_h5ad_gives_only_its_checked_reads(tmp_path, form):
    adata, path = example(event_id=list("eeef")), tmp_path / "cells.h5ad"
    totals = np.array([[21, 21, 21, 20], [16, 16, 16, 0]])
    adata.layers = {None: form(READS * 2.0), "k": form(READS), TOTALS_LAYER: form(totals)}
    adata.write_h5ad(path)
    found = read_junctions(path, "k")
    np.testing.assert_array_equal(found.X.toarray(), READS)
    assert not found.layers and "pca" in found.obsm and found.obs["label"].tolist() == ["x", "y"]
    with pytest.raises(InputError, match=f"cells.h5ad.*'{TOTALS_LAYER}'.*cell 'a', event 'e'"):
        read_junctions(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cells\.h5ad cannot be read"):
        read_junctions(path)


@pytest.mark.filterwarnings("ignore:.*zarr v")
def test_several_runs_and_files_become_batches(tmp_path):
    write(tmp_path / "runs/s1", SOLO)
    write(tmp_path / "runs", {f"s2_{name}": text for name, text in SOLO.items()})
    example(READS[:, :0:-1], INTRONS[:0:-1]).write_zarr(tmp_path / "runs/s3.zarr")
    write(tmp_path, {"s.csv": "sample,path\ns1,runs/s1\ns2,runs/s2_Solo.out\ns3,runs/s3.zarr"})
    for name in ("runs", "s.csv"):
        adata = read_junctions(tmp_path / name)
        assert adata.obs["batch"].tolist() == ["s1", "s1", "s2", "s2", "s3", "s3"]
        assert adata.var_names.tolist() == NAMES and adata.X.dtype == np.int32
        np.testing.assert_array_equal(adata.X.toarray(), [*READS, *READS, *READS * [0, 1, 1, 1]])
        assert group_into_events(adata, JunctionFilters())[0].n_vars == 3


def test_samples_must_agree_on_their_events(tmp_path):
    example(event_id=list("eeef")).write_h5ad(tmp_path / "a.h5ad")
    example(event_id=list("eeef")).write_h5ad(tmp_path / "b.h5ad")
    assert read_junctions(tmp_path).var[EVENT].tolist() == list("eeef")
    example(event_id=list("eeff")).write_h5ad(tmp_path / "b.h5ad")
    with pytest.raises(InputError, match="same events"):
        read_junctions(tmp_path)


def test_an_h5mu_gives_its_splicing_modality_with_the_global_columns(tmp_path):
    adata, path = example(event_id=list("eeef")), tmp_path / "cells.h5mu"
    adata.layers[COUNTS_LAYER], adata.X = adata.X, None
    shared = {"splicing:label": ["y", "w", "x"], "donor": pd.Categorical(["d2", "d3", "d1"])}
    with h5py.File(path, "w") as file:
        ad.io.write_elem(file, "mod", {"splicing": adata})
        ad.io.write_elem(file, "obs", pd.DataFrame(shared, index=["b", "c", "a"]))
    found = read_junctions(path)
    assert found.obs.to_dict("list") == {"label": ["x", "y"], "donor": ["d1", "d2"]}
    np.testing.assert_array_equal(found.X.toarray(), READS)
    with h5py.File(path, "a") as file:
        file.move("mod/splicing", "mod/rna")
    with pytest.raises(InputError, match="no modality 'splicing', only 'rna'"):
        read_junctions(path)


@pytest.mark.parametrize("columns", [[], ["chrom", "start", "end"]])
def test_gene_counts_are_refused_even_with_coordinates(tmp_path, columns):
    adata = example()
    adata.var = adata.var[columns].set_axis([f"ENSG0{i}" for i in range(4)])
    adata.write_h5ad(tmp_path / "genes.h5ad")
    with pytest.raises(InputError, match=r"genes\.h5ad.*Gene counts"):
        read_junctions(tmp_path / "genes.h5ad")


def test_an_h5ad_of_coordinates_is_grouped_like_aligner_output(tmp_path):
    example().write_h5ad(tmp_path / "cells.h5ad")
    adata = read_junctions(tmp_path / "cells.h5ad")
    grouped, dropped = group_into_events(adata, JunctionFilters(min_junction_cells=1))
    assert grouped.var[EVENT].to_dict() == dict.fromkeys(NAMES[:3], "chr1:101-400")
    np.testing.assert_array_equal(grouped.X.toarray(), READS[:, :3])
    assert dropped.to_numpy().tolist() == [[NAMES[3], "alone in its event"]]
    assert EVENT not in adata.var and len(adata.uns["cellweave"]["notes"]) == 1


def test_each_filter_gives_its_reason_and_a_dropped_junction_joins_no_events():
    junctions = {
        (100, 200): ([500, 500], None),
        (100, 300): ([500, 500], None),
        (100, 600): ([5, 5], "min_junction_share"),
        (500, 600): ([500, 500], None),
        (550, 600): ([500, 500], None),
        (100, 110): ([50, 50], "min_intron_length"),
        (100, 900_000): ([50, 50], "max_intron_length"),
        (100, 210): ([4, 5], "min_junction_reads"),
        (100, 220): ([90, 0], "min_junction_cells"),
        (200, 250): ([50, 50], "alone"),
    }
    adata = example(np.array([k for k, _ in junctions.values()]).T, list(junctions))
    grouped, dropped = group_into_events(adata, JunctionFilters())
    assert grouped.var[EVENT].tolist() == ["chr1:100-300"] * 2 + ["chr1:500-600"] * 2
    expected = [reason for _, reason in junctions.values() if reason]
    assert all(word in reason for word, reason in zip(expected, dropped["reason"], strict=True))


def test_given_events_are_left_alone():
    adata = example(event_id=list("eefg"))
    grouped, dropped = group_into_events(adata, JunctionFilters(min_junction_reads=1000))
    assert grouped is adata and dropped.empty and list(dropped) == ["junction", "reason"]


@pytest.mark.parametrize(
    ("var", "filters", "message"),
    [
        ({}, {"min_junction_reads": 99}, "No splicing event.*4 below min_junction_reads=99"),
        ({"chrom": list("1234")}, {}, "1 below min_junction_cells=2.*3 alone"),
        ({"start": [1, np.nan, 3, 4]}, {}, "lack a chrom.*'chr1:101-400'"),
        ({}, {"max_intron_length": 5}, "must not exceed"),
    ],
)
def test_grouping_says_why_it_cannot(var, filters, message):
    with pytest.raises(InputError, match=message):
        group_into_events(example(**var), JunctionFilters.parse(filters))


@pytest.mark.usefixtures("real_data")
def test_real_files_of_three_tools_name_the_same_introns(project, tmp_path):
    formats = Path(os.environ.get("CELLWEAVE_TEST_DATA", project.parent / "shared/data"), "formats")
    adata = read_junctions(formats / "star_sj")
    assert adata.obs_names.tolist() == ["SRR7667446", "SRR7667530"]
    assert group_into_events(adata, JunctionFilters())[0].n_vars == 10
    (source,) = formats.glob("regtools_junc/*.juncswbarcodes")
    for folder in (formats / "leafcutter_junc", write(tmp_path, {"a.junc": source.read_bytes()})):
        assert read_junctions(folder).var_names.isin(adata.var_names).sum() > 1800
    solo = read_junctions(formats / "starsolo_simulated")
    assert group_into_events(solo, JunctionFilters())[0].shape == (40, 24)
