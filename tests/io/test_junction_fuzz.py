"""Damaged aligner output gives what it says, or our own error."""

import gzip
import re
import tempfile
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cellweave.core.errors import InputError
from cellweave.io.junctions.folders import read_cell_folder
from cellweave.io.junctions.solo import read_solo

_BLOCKS = "chr1 70 {0} J 9 + 70 {0} 255,0,0 2 30,45 0,130"
TABLES = {
    "star": "chr1 101 200 1 1 1 9 5 30\nchr1 101 400 2 1 1 4 5 30\n",
    "leafcutter": "chr1 100 200 . 9 +\nchr1 100 400 . 4 -\n",
    "regtools": "".join(_BLOCKS.format(end) + "\n" for end in (245, 445)),
    "barcodes": "".join(_BLOCKS.format(end) + " 2 AA:5,CC:4\n" for end in (245, 445)),
}
SOLO = {
    "SJ/raw/features.tsv": TABLES["star"],
    "SJ/raw/barcodes.tsv": "AA\nCC\nGG\n",
    "SJ/raw/matrix.mtx": "%%MatrixMarket matrix coordinate\n2 3 3\n1 1 9\n2 2 4\n2 3 1\n",
    "Gene/filtered/barcodes.tsv": "AA\nGG\n",
}
FIELDS = [
    *b"0 -1 1.5 1e3 1e400 nan inf True NA 2147483647 2147483648 1000000000000".split(),
    *b'" "" , : ? # % track ?:9 AA: :9 1,2,3 1_0 0x10 \xff \xd9\xa3'.split(),
    *(b"", b"\n", b"\r", b"\x0c", b"\0", b"1\x002", b"1 1", b"9" * 30, b"9" * 400, b"9" * 5000),
]


@st.composite
def damaged(draw, text):
    data = text.encode()
    for _ in range(draw(st.integers(1, 3))):
        kind = draw(st.sampled_from(["field", "column", "bytes", "cut"]))
        fields = [match.span() for match in re.finditer(rb"[^\s,:]+", data)]
        if kind == "field" and fields:
            start, end = draw(st.sampled_from(fields))
            data = data[:start] + draw(st.sampled_from(FIELDS)) + data[end:]
        elif kind == "column":
            place, new = draw(st.integers(0, 13)), draw(st.sampled_from(FIELDS))
            rows = [line.split(b" ") for line in data.split(b"\n")]
            data = b"\n".join(
                b" ".join(new if n == place and old else old for n, old in enumerate(row))
                for row in rows
            )
        else:
            start = draw(st.integers(0, len(data)))
            rest = b"" if kind == "cut" else data[start + draw(st.integers(0, 3)) :]
            data = data[:start] + draw(st.binary(max_size=3)) + rest
    return data


def outcome(read, files, inner=""):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            adata = read(Path(folder, inner))
        except InputError as error:
            return error
    adata.X.check_format(full_check=True)
    assert adata.X.dtype == "int32" and (adata.X.data > 0).all()
    assert (adata.var["start"] <= adata.var["end"]).all() and adata.var["chrom"].notna().all()
    return adata


def rows_of(data):
    lines = re.split(r"\r|\n", data.decode("utf-8-sig"))
    rows = [[f.strip('"') for f in re.split(r"[ \t]+", line.strip())] for line in lines]
    return [row for row in rows if not re.match(r"$|#|%%|track\b|browser\b", row[0])]


@settings(max_examples=150)
@given(st.sampled_from(list(TABLES.values())).flatmap(damaged))
@example(b"chr1 100 200 . 1\x002 +\n")
@example(b"chr1 100 200 . True +\n")
def test_a_damaged_table_gives_its_own_reads_or_is_refused(data):
    adata = outcome(read_cell_folder, {"a.junc": data})
    if not isinstance(adata, InputError):
        rows = [row for row in rows_of(data) if any(field.isdigit() for field in row[1:])]
        reads = sum(float(row[6 if len(row) == 9 else 4]) for row in rows)
        # Reads without a barcode belong to no cell.
        assert adata.X.sum() == reads or (adata.n_obs > 1 and b"?:" in data)


@settings(max_examples=60)
@given(st.sampled_from(list(SOLO)), st.data())
def test_damaged_starsolo_output_gives_its_own_reads_or_is_refused(name, draws):
    files = {key: text.encode() for key, text in SOLO.items()}
    files[name] = draws.draw(damaged(SOLO[name]))
    adata = outcome(read_solo, files, "SJ/raw")
    if not isinstance(adata, InputError):
        barcodes, expected = files["SJ/raw/barcodes.tsv"].decode("utf-8-sig").split(), Counter()
        entries = [row for row in rows_of(files["SJ/raw/matrix.mtx"]) if row[0][0] != "%"][1:]
        for junction, barcode, reads in (map(float, row) for row in entries):
            expected[barcodes[int(barcode) - 1], junction - 1] += reads
        assert adata.X.toarray().tolist() == [
            [expected[cell, junction] for junction in range(2)] for cell in adata.obs_names
        ]


@given(st.integers(0, 70), st.binary(max_size=2))
def test_a_damaged_archive_gives_all_its_reads_or_is_refused(place, new):
    whole = gzip.compress(TABLES["star"].encode(), mtime=0)
    adata = outcome(read_cell_folder, {"a.junc.gz": whole[:place] + new + whole[place + 1 :]})
    assert isinstance(adata, InputError) or adata.X.toarray().tolist() == [[9, 4]]


@pytest.mark.parametrize(
    "sizes, message",
    [
        (f"2 3 {10**12}", "3 of the 1,000,000,000,000 entries"),
        (f"2 {10**12} 3", "declares 1,000,000,000,000 cells, and the limit"),
        (f"{10**12} 3 3", "declares 1,000,000,000,000 features, and the limit"),
    ],
)
def test_a_header_that_declares_too_much_allocates_nothing(sizes, message):
    matrix = SOLO["SJ/raw/matrix.mtx"].replace("2 3 3", sizes)
    tracemalloc.start()
    error = outcome(read_solo, SOLO | {"SJ/raw/matrix.mtx": matrix}, "SJ/raw")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert message in str(error)
    assert peak < 20e6
