"""What would go wrong without a word."""

import json
import logging
import shutil
import warnings

import anndata as ad
import pandas as pd
import pytest
from click.testing import CliRunner

import cellweave
from cellweave import HVAE, VELOVI, SimCLR
from cellweave.cli import cli
from cellweave.core.errors import InputError
from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.hvae import model as hvae
from cellweave.methods.preprocess import report
from cellweave.shell.datasets.results import _not_a_formula
from cellweave.shell.mlflow_store import latest_run
from cellweave.shell.project import tracking_uri


def test_supervised_does_not_learn_from_the_cells_set_aside(run, output, tracker):
    run("preprocess.query_fraction=0.25", pipeline="supervised")
    trained = Checkpoint.read(output / "supervised" / "model.safetensors").metadata["training"]
    assert trained["cells"] == 180
    assert len(pd.read_csv(output / "supervised" / "predictions.csv")) == 240
    grade = json.loads((output / "supervised" / "metrics.json").read_text())["grade"]
    assert tracker().get_run(latest_run(output)).data.tags["grade"] == grade


def test_an_edit_of_the_same_size_survives_a_rerun(run, output):
    run(pipeline="preprocess")
    file = output / "preprocess" / "metrics.json"
    file.write_text(edited := file.read_text().replace("240", "999"))
    run(pipeline="preprocess")
    assert next(output.glob("outdated/*/metrics.json")).read_text() == edited


@pytest.mark.parametrize(
    "option, pipeline",
    [
        ("counts_layer=X", "velocity"),
        ("sample_key=mouse", "hvae"),
        ("preprocess.query_fraction=0.1", "velocity"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(run, option, pipeline):
    assert option.partition("=")[0] in run(option, pipeline=pipeline, fails=True)


def test_a_librarys_warning_is_shown(run, monkeypatch, caplog):
    def summarise(*given):
        warnings.warn("overflow", RuntimeWarning, stacklevel=1)
        warnings.warn("renamed", FutureWarning, stacklevel=1)
        return usual(*given)

    usual = report.summarise
    monkeypatch.setattr(report, "summarise", summarise)
    monkeypatch.setattr("sys.warnoptions", [])
    with caplog.at_level(logging.WARNING, "cellweave"):
        run(pipeline="preprocess")
    assert "Warning: overflow" in caplog.text and "renamed" not in caplog.text


def test_cleanup_alone_is_swept(run, output):
    run()
    arguments = ["--over", "cleanup.resolution=0.1,3", "--params", f"output={output}"]
    result = CliRunner().invoke(cli, ["sweep", "--pipeline", "cleanup", *arguments])
    assert "Best: cleanup.resolution=0.1" in result.output


def test_runs_open_after_their_folder_has_moved(run, output, tmp_path, monkeypatch):
    def use(folder):
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        with monkeypatch.context() as inside:
            folder.mkdir(exist_ok=True)
            inside.chdir(folder)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())

    use(first := tmp_path / "what? 100%25 #1")
    run()
    assert (first / "data/mlflow/mlflow.db").is_file()
    use(shutil.move(first, tmp_path / "moved"))
    assert len(cellweave.load_run(latest_run(output)).genes) == 150


def test_a_failed_fit_is_no_model_and_a_model_is_not_replaced(small, tmp_path, monkeypatch):
    HVAE.setup_anndata(small)
    model = HVAE(small, max_steps=2)
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(hvae, "fit_hvae", lambda *_: 1 / 0)
        model.train()
    with pytest.raises(InputError, match="not trained"):
        model.save(tmp_path)
    model.train()
    model.save(tmp_path)
    with pytest.raises(InputError, match="overwrite=True"):
        model.save(tmp_path)


@pytest.mark.parametrize("kind", [HVAE, SimCLR])
def test_no_batch_key_is_one_batch(small, kind):
    kind.setup_anndata(small, batch_key=None)
    assert "batch_key" not in small.uns[kind._SETUP]


def test_velovi_adopts_cells_with_moments(small):
    cells = ad.AnnData(small.X, layers={"Ms": small.X, "Mu": small.X * 2})
    assert len(VELOVI(VELOVI.setup_preprocessed(cells)).genes) == 150


def test_only_what_a_spreadsheet_would_run_is_guarded():
    values = ["-1", "+2.5", "-", "-1+A1", "=1", "@x"]
    assert list(map(_not_a_formula, values)) == ["-1", "+2.5", "-", "'-1+A1", "'=1", "'@x"]
