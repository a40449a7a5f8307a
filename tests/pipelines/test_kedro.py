"""Kedro's own ways work: slices, runners, catalog entries and a user's pipelines."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cellweave.io.checkpoint import Checkpoint
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.pipeline_registry import register_pipelines
from cellweave.shell.project import create_project


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_node_has_a_namespace_and_a_tag():
    for name, pipeline in register_pipelines().items():
        for node in pipeline.nodes:
            assert node.tags <= {"prepare", "train", "infer", "report"} and node.tags
            assert all(output.startswith(f"{node.namespace}.") for output in node.outputs)
        assert name == "__default__" or pipeline.nodes[-1].namespace == name


@pytest.mark.parametrize("pipeline", [None, "supervised", "splice_vae"])
@pytest.mark.slow
def test_a_deleted_report_is_drawn_again_from_the_recorded_settings(run, source, output, pipeline):
    if pipeline == "splice_vae":
        simulate_splicing(120, 30).write_h5ad(source)
    run("seed=7,splice_vae.max_steps=20", pipeline=pipeline)
    folder = output / (pipeline or "hvae")
    before = contents(folder)
    (folder / "report.html").unlink()
    run("", "--tags", "report", pipeline=pipeline, quick=False)
    after = contents(folder)
    assert after.keys() == before.keys() and not (output / "outdated").exists()
    for name in ("model.safetensors", "embedding.npz", "metrics.json"):
        assert after[name] == before[name]


@pytest.mark.slow
def test_only_the_step_whose_option_changed_runs_again(run, output, tmp_path):
    run("cleanup.resolution=1", pipeline=None)
    model = output / "hvae" / "model.safetensors"
    written = model.stat().st_mtime_ns
    run("cleanup.doublets=false", pipeline=None)
    assert model.stat().st_mtime_ns == written
    run(f"cleanup.doublets=false,output={tmp_path / 'fresh'}", pipeline=None)
    for name in ("confidence.npz", "markers.csv"):
        assert contents(output / "cleanup")[name] == contents(tmp_path / "fresh" / "cleanup")[name]
    assert not (output / "outdated").exists() and (output / "explore.html").exists()

    cells = output / "preprocess" / "cells.h5ad"
    prepared = cells.stat().st_mtime_ns
    run("hvae.latent_dim=5", pipeline=None)
    assert np.load(output / "cleanup" / "confidence.npz")["embedding"].shape[1] == 5
    assert cells.stat().st_mtime_ns == prepared


@pytest.mark.slow
def test_slices_never_mix_settings(run, output):
    run("hvae.latent_dim=5", "--to-outputs", "hvae.model")
    assert set(contents(output / "hvae")) == {"model.safetensors", "history.csv", "run.json"}
    model = (output / "hvae" / "model.safetensors").read_bytes()
    assert "another 'hvae'" in run("hvae.latent_dim=6", "--tags", "infer", fails=True)
    assert "The tags are" in run("", "--tags", "reprot", fails=True)

    run("", "--only-missing-outputs", quick=False)
    assert np.load(output / "hvae" / "embedding.npz")["embedding"].shape == (240, 5)
    assert (output / "hvae" / "model.safetensors").read_bytes() == model
    whole = contents(output / "hvae")
    run("", "--only-missing-outputs", quick=False)
    assert contents(output / "hvae") == whole

    # A new model takes what was made from the old one away.
    run("", "--nodes", "hvae.train_model", quick=False)
    assert "report.html" not in contents(output / "hvae")
    assert contents(next(output.glob("outdated/hvae-*"))) == whole
    run("", "--from-nodes", "hvae.embed_cells", quick=False)
    assert contents(output / "hvae")["embedding.npz"] == whole["embedding.npz"]


@pytest.mark.slow
def test_threads_give_the_same_results(run, output):
    def results(*options):
        run("", "--pipelines", "hvae,supervised", *options, pipeline=None)
        return [Checkpoint.read(path).tensors for path in sorted(output.glob("*/model.*"))]

    np.testing.assert_equal(results("--runner", "ThreadRunner"), results())
    assert "Use ThreadRunner" in run("", "--runner", "ParallelRunner", fails=True)


NODES = """
from kedro.pipeline import Node, Pipeline

def count(cells, options):
    sizes = cells.obs["batch"].value_counts() * options["factor"]
    return sizes.reset_index().assign(dimensions=cells.obsm["X_hvae"].shape[1])

def create_pipeline():
    return Pipeline([Node(count, ["hvae.cells", "params:mine"], "mine.sizes")])
"""
CATALOG = """
mine.sizes:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/mine/sizes.csv
preprocess.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: data/elsewhere.csv
"""


@pytest.mark.slow
def test_a_users_pipeline_builds_on_ours(run, source, output, tmp_path):
    def kedro(*arguments):
        line = [Path(sys.executable).with_name("kedro"), *arguments]
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr

    run("hvae.latent_dim=5")
    create_project(folder := tmp_path / "project")
    kedro("pipeline", "create", "mine")
    (folder / "src/study/pipelines/mine/pipeline.py").write_text(NODES)
    (folder / "conf/base/parameters_mine.yml").write_text("mine: {factor: 1}")
    (folder / "conf/local/catalog.yml").write_text(CATALOG)
    kedro("run", "--pipeline", "mine", "--params", f"output={output},mine.factor=2")
    sizes = pd.read_csv(output / "mine" / "sizes.csv")
    assert sizes[["count", "dimensions"]].values.tolist() == [[240, 5]] * 2
    assert json.loads((output / "mine" / "run.json").read_text())["input"] == str(source)

    settings = f"input={source},output={output},preprocess.min_genes=2"
    kedro("run", "--pipeline", "preprocess", "--params", settings)
    assert (folder / "data" / "elsewhere.csv").exists()
    assert list(output.glob("outdated/mine-*/sizes.csv"))
