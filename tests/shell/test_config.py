import inspect
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest
import yaml

from cellweave.core.errors import InputError
from cellweave.pipeline_registry import register_pipelines
from cellweave.settings import CONFIG_LOADER_ARGS
from cellweave.shell.config import ConfigLoader
from cellweave.shell.parameters import RunParams


@pytest.fixture
def conf(project, tmp_path):
    shutil.copytree(project / "conf" / "base", tmp_path / "conf" / "base")
    (tmp_path / "conf" / "local").mkdir()
    return tmp_path / "conf"


def load(conf, key="parameters", **runtime):
    return ConfigLoader(conf, runtime_params=runtime, **CONFIG_LOADER_ARGS)[key]


def test_conf_base_shows_exactly_the_defaults(conf):
    shown = {}
    for path in conf.glob("base/parameters*"):
        shown |= yaml.safe_load(path.read_text())
    assert shown == RunParams().model_dump()


def test_local_and_explicit_values_beat_a_preset(conf):
    (conf / "local" / "parameters.yml").write_text("preset: 2\nhvae: {epochs: 7, latent_dim: 5}")
    hvae = load(conf, hvae={"epochs": "9", "learning_rate": "3e-3"})["hvae"]
    assert (hvae["epochs"], hvae["learning_rate"], hvae["latent_dim"]) == (9, 0.003, 5)
    assert (hvae["batch_size"], hvae["use_gene_contrastive"]) == (255, False)


def test_a_path_set_in_a_file_reaches_the_catalog(conf, monkeypatch):
    monkeypatch.chdir(conf)
    (conf / "local" / "parameters.yml").write_text("input: a/cells.h5ad")
    catalog = load(conf, "catalog")
    assert catalog["counts"]["filepath"] == str(conf / "a" / "cells.h5ad")
    output = Path(catalog["hvae.model"]["filepath"]).parents[1]
    assert output.parent == conf.parent / "data" / "runs"
    assert output.name.startswith("cells-")
    assert load(conf, input="b/cells.h5ad")["output"] != str(output)


@pytest.mark.parametrize(
    "runtime, message",
    [
        ({"batchkey": "x"}, "Did you mean 'batch_key'"),
        ({"epochs": 3}, "Did you mean 'hvae.epochs'"),
        ({"hvae": {"epochs": 0}}, "hvae.epochs=0 is not valid"),
        ({"hvae": {"library_kl": "sum"}}, "'original', 'marginalized' or 'batch'"),
        ({"hvae": {"learning_rate": "nan"}}, "finite"),
        ({"preset": "3"}, "no preset '3'"),
    ],
)
def test_a_wrong_parameter_is_named(conf, runtime, message):
    with pytest.raises(InputError, match=message):
        load(conf, **runtime)


def test_kedro_can_validate_every_nodes_parameters():
    for node in (node for pipeline in register_pipelines().values() for node in pipeline.nodes):
        arguments = inspect.signature(node.func).parameters
        assert set(get_type_hints(node.func)) == {*arguments, "return"}
        assert all(argument.default is argument.empty for argument in arguments.values())


def test_the_registry_imports_nothing_heavy():
    script = "import sys, cellweave.settings, cellweave.pipeline_registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "scanpy", "mlflow", "sklearn"} & set(loaded)
