import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellweave import SimCLR, read
from cellweave.core.errors import InputError
from cellweave.data.columns import read_batches
from cellweave.data.counts import Counts
from cellweave.data.gene_identity import aliases, is_mitochondrial
from cellweave.data.gene_matching import align_genes
from cellweave.data.markers import MarkerPanel, match_markers
from cellweave.methods.hvae.simulation import simulate_batches

SYMBOLS = pd.Index([f"{n}SK-{n % 3}" for n in range(100)])
IDS = pd.Index([f"ENSG{n:011}" for n in range(100)])
NAMINGS = {
    "symbols": lambda rows: pd.DataFrame(index=SYMBOLS[rows]),
    "from R": lambda rows: pd.DataFrame(index="X" + SYMBOLS[rows].str.replace("-", ".")),
    "versioned ids": lambda rows: pd.DataFrame(index=IDS[rows] + ".4"),
    "ids": lambda rows: pd.DataFrame({"feature_name": SYMBOLS[rows]}, IDS[rows]),
    "numbered": lambda rows: pd.DataFrame({"names": SYMBOLS[rows]}).rename(str),
    "bare numbers": lambda rows: pd.DataFrame(index=np.arange(len(rows)).astype(str)),
}
CELLS = simulate_batches(120, 100, n_types=2, n_batches=1)
ALL, FEWER = np.arange(100), np.arange(5, 100)


def named(naming, rows=ALL):
    return ad.AnnData(CELLS.X[:, rows], CELLS.obs.copy(), NAMINGS[naming](rows))


@pytest.mark.parametrize(
    "first, second",
    [
        ("ids", "symbols"),
        ("symbols", "ids"),
        ("ids", "versioned ids"),
        ("symbols", "from R"),
        ("numbered", "numbered"),
        ("numbered", "symbols"),
    ],
)
def test_the_same_genes_meet_in_a_model_and_in_a_merge(first, second, tmp_path):
    reference, query = named(first), named(second, FEWER)
    SimCLR.setup_anndata(reference)
    model = SimCLR(reference, max_steps=5)
    model.train(device="cpu")
    expected = model.get_latent_representation(reference[:, FEWER].copy())
    np.testing.assert_array_equal(model.get_latent_representation(query), expected)

    reference.write_h5ad(tmp_path / "a.h5ad")
    query.write_h5ad(tmp_path / "b.h5ad")
    merged = read(tmp_path)
    np.testing.assert_array_equal(merged.X.toarray(), np.tile(query.X.toarray(), (2, 1)))


def test_a_numbered_list_finds_its_own_repeated_and_nameless_genes():
    var = pd.DataFrame({"names": ["A", "A", None, "B", "C"]}).rename(str)
    counts = Counts(sparse.csr_matrix(np.eye(5)), var, "X")
    aligned = align_genes(counts, var.index, aliases(var, var.index))
    np.testing.assert_array_equal(aligned.matrix.toarray(), np.eye(5))


def test_bare_numbers_are_not_merged(tmp_path):
    named("bare numbers").write_h5ad(tmp_path / "a.h5ad")
    named("bare numbers", FEWER).write_h5ad(tmp_path / "b.h5ad")
    with pytest.raises(InputError, match="only numbered"):
        read(tmp_path)


def test_markers_match_as_r_rewrites_them():
    panel = MarkerPanel(tuple(SYMBOLS[:2]))
    found = match_markers(panel, NAMINGS["from R"](ALL), ignore_case=False)
    assert found.genes == ["X0SK.0", "X1SK.1"]


def test_mitochondrial_genes_in_any_spelling():
    inside = ["MT-CO1", "mt-Nd1", "mt:CoI", "MT.ND2", "GRCh38_MT-CO1", "mm10___mt-Co1", "CYTB"]
    inside += ["ENSG00000198804.2", "ENSMUSG00000064351"]
    outside = ["MT1A", "MTOR", "MT2A", "COMT-AS1", "COX10", "ATP6V0C", "ENSG00000198805"]
    flags = is_mitochondrial(pd.DataFrame(index=inside + outside))
    assert flags.tolist() == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize("values", [[3.0, 10.0], [3, 10], ["3.0", "10"]])
def test_a_batch_is_one_however_its_number_is_stored(values):
    assert read_batches(pd.DataFrame({"batch": values}), "batch").tolist() == ["3", "10"]
