"""The configuration that comes with the package, and project folders made from it."""

import os
import re
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from cellweave.errors import InputError

_PACKAGE = Path(__file__).parent
# In a wheel it lies in the package, and in a checkout beside src.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
STORE = Path("data/mlflow/mlflow.db")
SQLITE = "sqlite:///"

_NEW_FILES = {
    "pyproject.toml": (
        '[tool.kedro]\npackage_name = "cellweave"\nproject_name = "cellweave"\n'
        'kedro_init_version = "1.7.0"\nsource_dir = "."\n'
    ),
    ".telemetry": "consent: false\n",
    "conf/local/.gitkeep": "",
    "data/01_raw/.gitkeep": "",
}


def enclosing_project(start: Path | None = None) -> Path | None:
    """The checkout, or the folder of ``cellweave init``, that ``start`` or the process is in."""
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        with suppress(OSError, KeyError, ValueError):
            kedro = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["tool"]["kedro"]
            return folder if kedro["package_name"] == "cellweave" else None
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
    """The catalog is not copied: it belongs to the installed version, which may be upgraded."""
    copied = [CONF / "logging.yml", *CONF.glob("base/parameters*.yml")]
    targets = {folder / "conf" / source.relative_to(CONF): source for source in copied}
    for path in [*targets, *(folder / name for name in _NEW_FILES)]:
        if path.exists():
            raise InputError(f"{path} exists, and nothing was written. Choose another folder.")
    for name, text in _NEW_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "conf" / "base").mkdir(exist_ok=True)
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
