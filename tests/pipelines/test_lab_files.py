"""Samples, cell tables and damaged models, through ``kedro run``."""

import anndata as ad
import numpy as np
import pytest
from safetensors.numpy import save_file

import cellweave
from cellweave.core.errors import InputError
from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity

MODELS = {
    "hvae": "HVAE",
    "supervised": "SimCLR",
    "velocity": "VELOVI",
    "splicing": "EDDISPLICE",
}


def write_samples(adata, folder):
    """Two samples with the same barcodes and no columns, and a table as a spreadsheet saves it."""
    (folder / "échantillons").mkdir()
    half, rows = adata.n_obs // 2, ["My cells;;", "Barcode;Sample; Label "]
    for name, sample in [("a", adata[:half].copy()), ("b", adata[half:].copy())]:
        sample.obs_names = [f"cell{n}" for n in range(half)]
        labels = sample.obs.get("label", ["one"] * half)
        rows += [f"cell{n};{name};{label}" for n, label in enumerate(labels)][::-1]
        sample.obs = sample.obs[[]]
        sample.write_h5ad(folder / "échantillons" / f"{name}.h5ad")
    (folder / "cells.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    return f"input={folder / 'échantillons'},cell_table={folder / 'cells.csv'}"


@pytest.mark.parametrize("pipeline", ["hvae", "supervised", "velocity", "splice_vae"])
@pytest.mark.slow
def test_samples_and_a_cell_table_reach_the_results(run, small, tmp_path, output, pipeline):
    makers = {"velocity": simulate_velocity, "splice_vae": simulate_splicing}
    adata = makers[pipeline](200, 40) if pipeline in makers else small
    params = write_samples(adata, tmp_path) + ",velocity.max_steps=20,splice_vae.max_steps=20"
    run(params, pipeline=pipeline)
    obs = ad.read_h5ad(output / pipeline / "cells.h5ad").obs
    assert obs.index.is_unique
    assert obs["batch"].tolist() == np.repeat(["a", "b"], adata.n_obs // 2).tolist()
    assert obs["Label"].tolist() == adata.obs["label"].tolist()
    page = (output / pipeline / "report.html").read_text(encoding="utf-8")
    assert f"matched {adata.n_obs} of {adata.n_obs} cells" in page


def test_cleanup_takes_labels_from_a_table(run, small, source, output, tmp_path):
    small.obs.pop("label").to_csv(tmp_path / "labels.tsv", sep="\t")
    small.write_h5ad(source)
    run()
    run(f"cell_table={tmp_path / 'labels.tsv'},cleanup.labels=true", pipeline="cleanup")
    clusters = np.load(output / "cleanup" / "confidence.npz")["clusters"]
    assert clusters.tolist() == cellweave.read(source, tmp_path / "labels.tsv").obs.label.tolist()


def test_an_output_that_overlaps_an_input_is_refused(run, small, tmp_path, output, snapshot):
    params = write_samples(small, tmp_path)
    folder = tmp_path / "échantillons"
    assert "into the input" in run(f"{params},output={folder}/results", fails=True)
    folder.rename(tmp_path / "hvae")
    (tmp_path / "sheet.csv").write_text("sample,path\na,hvae/a.h5ad\nb,hvae/b.h5ad\n")
    before = snapshot(tmp_path)
    for source in ("hvae", "sheet.csv"):
        params = f"input={tmp_path / source},output={tmp_path},overwrite=true"
        assert "among the results" in run(params, fails=True)
    assert snapshot(tmp_path) == before


def test_a_sample_edited_to_the_same_size_outdates_its_results(run, small, tmp_path, output):
    params = write_samples(small, tmp_path)
    run(params, pipeline="preprocess")
    sample = ad.read_h5ad(path := tmp_path / "échantillons" / "a.h5ad")
    sample.X.data[0] += 1
    sample.write_h5ad(path)
    run(params, pipeline="preprocess")
    assert len(list(output.glob("outdated/preprocess-*"))) == 1


@pytest.mark.parametrize("method", MODELS)
def test_a_file_that_is_not_this_model_is_refused_by_name(project, tmp_path, method, source):
    kind, path = getattr(cellweave, MODELS[method]), tmp_path / "my model.safetensors"
    stored = project / "tests" / "methods" / method / "format_1.safetensors"
    whole, checkpoint = stored.read_bytes(), Checkpoint.read(stored)
    save_file({"weights": np.ones(3)}, path)
    for content, cause in [
        (path.read_bytes(), "not a cellweave model"),
        *((whole[:size], "not a complete") for size in (0, 100, -1)),
        (source.read_bytes(), "not a complete"),
        (checkpoint.to_bytes()[:-40] + bytes(range(40)), "weights have changed"),
        (whole.replace(b'format_version\\": 1', b'format_version\\": 7'), "newer model format 7"),
        (Checkpoint("Other", checkpoint.tensors, checkpoint.metadata).to_bytes(), "class Other"),
        (Checkpoint(checkpoint.model, {}, checkpoint.metadata).to_bytes(), "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"my model.safetensors .*{cause}"):
            kind.load(path, device="cpu")

    original = source.read_bytes()
    with pytest.raises(InputError, match="is not a model"):
        kind.load(stored, device="cpu").save(source)
    assert source.read_bytes() == original
