"""The commands besides ``run``, and ``run`` outside the checkout."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cellweave
from cellweave.cli import cli
from cellweave.core.errors import InputError
from cellweave.shell.mlflow_store import open_experiment
from cellweave.shell.parameters import RunParams


def invoke(*arguments, fails=False):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == int(fails), result.output
    return result.output


def command(folder, program, *arguments):
    line = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def folder(small, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    small.write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path


def test_the_listing_shows_every_option():
    for name in RunParams.names():
        *group, option = name.split(".")
        assert re.search(rf"^ *{option}: ", invoke("options", *group), re.MULTILINE), name
    assert "no pipeline 'hvea'" in invoke("options", "hvea", fails=True)


@pytest.mark.slow
def test_a_new_project_runs_with_its_own_defaults(folder):
    invoke("init", folder)
    edited = folder / "conf" / "base" / "parameters_preprocess.yml"
    edited.write_text(edited.read_text().replace("n_top_genes: 2000", "n_top_genes: 2"))
    assert "nothing was written" in invoke("init", folder, fails=True)
    assert "n_top_genes: 2 " in command(folder, "cellweave", "options", "preprocess")
    shutil.rmtree(folder / "conf" / "local")
    arguments = "run", "--pipeline", "preprocess", "--params", "input=../cells.h5ad"
    assert "Loading data from" not in command(folder / "data", "kedro", *arguments)
    (metrics,) = folder.glob("data/runs/cells-*/preprocess/metrics.json")
    assert json.loads(metrics.read_text())["selected_genes"] <= 67
    assert (folder / "data" / "mlflow" / "mlflow.db").exists()


@pytest.mark.slow
def test_a_sweep_in_any_folder_names_the_best_run_whose_model_loads(folder, small, monkeypatch):
    params = "input=cells.h5ad,output=tries,device=cpu"
    said = command(
        folder,
        *("cellweave", "sweep", "--pipeline", "hvae", "--params", params),
        *("--over", "hvae.max_steps=1,60"),
    )
    best = re.search(r"Best: hvae.max_steps=60, in (\S+), MLflow run (\w+)", said)
    assert "[2/10] Find counts" in said
    assert not re.search("Warning|Traceback", said)

    monkeypatch.chdir(folder)
    np.testing.assert_allclose(
        cellweave.load_run(best[2], small, device="cpu").get_latent_representation(),
        np.load(folder / best[1] / "hvae" / "embedding.npz")["embedding"],
        atol=1e-5,
    )
    with pytest.raises(InputError, match="models of 'hvae'"):
        cellweave.load_run(best[2], pipeline="velocity")
    with pytest.raises(InputError, match="'absent' cannot be opened"):
        cellweave.load_run("absent")


@pytest.mark.parametrize(
    "params, over, message",
    [
        ("output=x", "seed=1", "and its values"),
        ("output=x", "hvae.latent_dim=5,0", "latent_dim='0' is not valid"),
        ("seed=1", "seed=1,2", "Set output"),
    ],
)
def test_a_mistaken_sweep_stops_before_its_first_run(params, over, message):
    arguments = "--pipeline", "hvae", "--params", params, "--over", over
    assert message in invoke("sweep", *arguments, fails=True)


def test_runs_go_on_after_their_experiment_is_deleted(tmp_path):
    client, first = open_experiment(uri := f"sqlite:///{tmp_path}/mlflow.db")
    client.delete_experiment(first)
    second = open_experiment(uri)[1]
    assert client.create_run(second).info.experiment_id == open_experiment(uri)[1] != first


def test_the_api_reference_is_up_to_date(project):
    lines = runpy.run_path(project / "docs" / "api.py")["lines"]()
    assert "\n".join(lines) + "\n" == (project / "docs" / "api.md").read_text(), "run make api"


@pytest.mark.parametrize("given", [[], ["--params", "hvae.epochs=3"]])
def test_sound_options_or_none_reach_the_run(given, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "cellweave.shell.running.run_pipelines", lambda _, options: seen.append(options)
    )
    assert CliRunner().invoke(cli, ["run", *given]).exit_code == 0
    assert seen[0]["params"] == ({"hvae": {"epochs": "3"}} if given else {})
