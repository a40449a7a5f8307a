"""Small count files, in each format, for the readers' tests."""

import gzip
import os
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

BARCODES = ["AAACCTGAGA-1", "CCGTTAGCAT-1", "TTTGGCATCC-1"]
IDS = ["ENSG01", "ENSG02", "ENSG03", "ENSG04"]
SYMBOLS = ["CD3E", "TBCE", "TBCE", "LYZ"]
COUNTS = np.array([[1, 0, 3, 4], [0, 6, 1, 0], [9, 1, 0, 2]])


def formats_folder(project):
    return Path(os.environ.get("CELLWEAVE_TEST_DATA", project.parent / "shared/data"), "formats")


def cells(counts=COUNTS, genes=SYMBOLS, names=BARCODES, **obs):
    matrix = sparse.csr_matrix(counts, dtype=np.float32)
    return ad.AnnData(matrix, pd.DataFrame(obs, index=names), pd.DataFrame(index=genes))


def write_mtx(folder, counts=COUNTS, prefix="", end="", ids=IDS, symbols=SYMBOLS):
    entries = [f"{j + 1} {i + 1} {counts[i, j]}\n" for i, j in np.argwhere(counts)]
    head = "%%MatrixMarket matrix coordinate integer general\n"
    features = (f"{i}\t{s}\tGene Expression\n" for i, s in zip(ids, symbols, strict=True))
    files = {
        "matrix.mtx": f"{head}{len(ids)} {len(counts)} {len(entries)}\n{''.join(entries)}",
        "barcodes.tsv": "\n".join(BARCODES[: len(counts)]),
        "features.tsv": "".join(features),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        data = gzip.compress(text.encode()) if end else text.encode()
        (folder / f"{prefix}{name}{end}").write_bytes(data)
    return folder


def notes(adata):
    return " ".join(adata.uns["cellweave"]["notes"])
