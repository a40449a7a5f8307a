"""Refusing a mistyped option at once, before the libraries that take seconds to import."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yaml import YAMLError, safe_load

from cellweave.core.errors import InputError
from cellweave.core.options import Options
from cellweave.shell.project import CONF, enclosing_project


def refuse_typos(typed: dict[str, Any]) -> None:
    """Values, and whatever is not clear from the files of defaults, are left to the full check."""
    folders = [CONF, *([project / "conf"] if (project := enclosing_project()) else [])]
    try:
        known = [name for folder in folders for name in _declared(folder)]
    except YAMLError, AttributeError:
        return
    groups = {name.partition(".")[0] for name in _declared(CONF) if "." in name}
    for name in _names(typed):
        group, _, option = name.partition(".")
        if group not in known or (group in groups and option and name not in known):
            raise InputError(Options.unknown(name if group in known else group, known))


def _declared(conf: Path) -> list[str]:
    files = sorted((conf / "base").rglob("parameters*.y*ml"))
    return [name for file in files for name in _names(safe_load(file.read_bytes()) or {})]


def _names(values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        yield str(name)
        yield from (f"{name}.{option}" for option in value) if isinstance(value, dict) else ()
