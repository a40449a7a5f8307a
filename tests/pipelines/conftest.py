import pytest
import yaml
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project

from cellweave.cli import cli

QUICK = "hvae.max_steps=40,supervised.max_steps=40,device=cpu"


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('tracking')}/new/mlflow.db"


@pytest.fixture(scope="session")
def catalog(project):
    files = (project / "conf" / "base").glob("catalog*")
    return {
        name: entry for file in files for name, entry in yaml.safe_load(file.read_text()).items()
    }


@pytest.fixture
def source(small, tmp_path):
    path = tmp_path / "mes cellules, 1é.h5ad"
    small.write_h5ad(path)
    return path


@pytest.fixture
def output(tmp_path):
    return tmp_path / "results {x}"


@pytest.fixture
def run(project, store, source, output, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    # A run hides warnings unless they are asked for.
    monkeypatch.setattr("sys.warnoptions", ["default"])
    bootstrap_project(project)

    def invoke(params="", *options, pipeline="hvae", fails=False, quick=True):
        params = f"output={output},{f'input={source},{QUICK},' * quick}{params}"
        result = CliRunner().invoke(
            cli,
            ["run", *(["--pipeline", pipeline] if pipeline else []), "--params", params, *options],
            catch_exceptions=False,
        )
        assert result.exit_code == int(fails), result.output
        return result.output

    return invoke


@pytest.fixture
def tracker(run, store):
    from mlflow import MlflowClient

    return lambda: MlflowClient(store)


@pytest.fixture
def snapshot():
    return lambda folder: {p: p.read_bytes() for p in folder.rglob("*") if p.is_file()}
