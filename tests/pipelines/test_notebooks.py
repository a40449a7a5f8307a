import nbformat
import pytest
from nbclient import NotebookClient

from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity
from cellweave.shell.project import create_project

# The pipeline whose results each notebook opens, their folder, and a stand-in for the demo data.
RUNS = {
    "integration": ("hvae", "demo-counts", None),
    "velocity": ("velocity", "demo-velocity", lambda: simulate_velocity(240, 30)),
    "splicing": ("splice_vae", "demo-splicing", lambda: simulate_splicing(240, 30)),
}


def read(path):
    return nbformat.read(path, nbformat.NO_CONVERT)


@pytest.fixture
def execute(project, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def cells_of(name, folder):
        notebook = read(project / "notebooks" / f"{name}.ipynb")
        for cell in notebook.cells:
            cell.source = cell.source.replace(".train()", ".train(max_steps=30)")
        client = NotebookClient(notebook, timeout=300)
        # With no installed kernel to find, Jupyter starts this interpreter's.
        client.create_kernel_manager().kernel_spec_manager.kernel_dirs = []
        return client.execute(cwd=str(folder)).cells

    return cells_of


@pytest.mark.slow
def test_a_notebook_adds_a_pipeline(execute, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert "cells have 3 centres" in execute("own_pipeline", tmp_path)[-1].outputs[0].text


@pytest.mark.slow
def test_a_notebook_goes_from_samples_to_a_volcano(execute, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    said, drawn = execute("conditions", tmp_path)[-1].outputs
    assert int(said.text.split()[0]) >= 10 and "image/png" in drawn.data


def test_every_notebook_is_tested_and_stored_without_outputs(project):
    paths = list((project / "notebooks").glob("*.ipynb"))
    assert {path.stem for path in paths} == {*RUNS, "own_pipeline", "conditions"}
    for path in paths:
        assert not any(c.get("outputs") or c.get("execution_count") for c in read(path).cells), path


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_notebook_draws_and_opens_a_runs_results(name, execute, run, source, tmp_path):
    pipeline, results, simulate = RUNS[name]
    create_project(folder := tmp_path / "project")
    if simulate:
        simulate().write_h5ad(source)
    quick = "velocity.max_steps=20,splice_vae.max_steps=20"
    run(f"output={folder / 'data' / 'runs' / results},{quick}", pipeline=pipeline)

    cells = execute(name, folder)
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert "The run embedded 240 cells" in "".join(o.get("text", "") for o in cells[-1].outputs)
