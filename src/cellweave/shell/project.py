"""The configuration that comes with the package, and project folders made from it."""

import os
import re
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from cellweave.core.errors import InputError

_ROOT = Path(__file__).parents[1]
# In a wheel it lies in the package, and in a checkout beside src.
CONF = _ROOT / "conf" if (_ROOT / "conf").is_dir() else _ROOT.parents[1] / "conf"
STORE = Path("data/mlflow/mlflow.db")
SQLITE = "sqlite:///"

_PACKAGE = "study"
_NEW_FILES = {
    "pyproject.toml": f"""[tool.kedro]
package_name = "{_PACKAGE}"
project_name = "{_PACKAGE}"
kedro_init_version = "1.7.0"
source_dir = "src"

# Marks the folder as a cellweave project.
[tool.cellweave]
""",
    ".telemetry": "consent: false\n",
    "conf/base/catalog.yml": """# Your own datasets.
# cellweave's, such as hvae.cells, come with the package.
# An entry here or in conf/local replaces one of the same name.
#
# mine.table:
#   type: cellweave.shell.datasets.results.TableDataset
#   filepath: ${globals:output}/mine/table.csv
""",
    "conf/local/.gitkeep": "",
    "data/01_raw/.gitkeep": "",
    f"src/{_PACKAGE}/__init__.py": "",
    f"src/{_PACKAGE}/pipelines/__init__.py": "",
    f"src/{_PACKAGE}/cli.py": "from cellweave.cli import cli  # noqa: F401\n",
    f"src/{_PACKAGE}/settings.py": "from cellweave.settings import *  # noqa: F403\n",
    f"src/{_PACKAGE}/pipeline_registry.py": """import warnings

from kedro.framework.project import find_pipelines

from cellweave import pipeline_registry


def register_pipelines():
    shipped = pipeline_registry.register_pipelines()
    with warnings.catch_warnings():
        # Kedro also seeks a requested pipeline of cellweave's among yours.
        for name in shipped:
            warnings.filterwarnings("ignore", f".*'{__package__}.pipelines.{name}' module")
        return find_pipelines() | shipped
""",
}


def enclosing_project(start: Path | None = None) -> Path | None:
    """The checkout, or the folder of ``cellweave init``, that ``start`` or the process is in."""
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        with suppress(OSError, KeyError, ValueError):
            tools = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["tool"]
            is_ours = tools["kedro"]["package_name"] == "cellweave" or "cellweave" in tools
            return folder if is_ours else None
    return None


def logging_file() -> Path:
    return _own_or_shipped("logging.yml")


def _own_or_shipped(name: str) -> Path:
    own = project / "conf" / name if (project := enclosing_project()) else None
    return own if own and own.exists() else CONF / name


def tracking_uri(project: Path | None = None) -> str:
    store = (enclosing_project(project) or Path.cwd()) / STORE
    return os.environ.get("MLFLOW_TRACKING_URI") or SQLITE + re.sub(
        "[%?#]", lambda m: quote(m[0]), str(store)
    )


def create_project(folder: Path) -> None:
    """cellweave's catalog is not copied: it belongs to the installed version."""
    copied = [CONF / "logging.yml", *CONF.glob("base/parameters*.yml")]
    targets = {folder / "conf" / source.relative_to(CONF): source for source in copied}
    for path in [*targets, *(folder / name for name in _NEW_FILES)]:
        if path.exists():
            raise InputError(f"{path} exists, and nothing was written. Choose another folder.")
    for name, text in _NEW_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    for target, source in targets.items():
        shutil.copyfile(source, target)


def option_groups() -> dict[str, str]:
    """The defaults as conf/base explains them: under "" those of all runs, then by pipeline."""
    groups = {"": _own_or_shipped("base/parameters.yml").read_text(encoding="utf-8")}
    for path in sorted(CONF.glob("base/parameters_*.yml")):
        text = _own_or_shipped(f"base/{path.name}").read_text(encoding="utf-8")
        for found in re.finditer(r"^(?:#.*\n)*(\w+):\n(?:(?: .*)?\n)+", text, re.MULTILINE):
            groups[found[1]] = found[0]
    return groups
