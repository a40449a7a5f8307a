"""One Kedro run from the command line, in a project folder or outside any."""

import logging
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import click
import yaml
from kedro.framework import project as kedro
from kedro.framework.cli.project import run as kedro_run
from kedro.framework.startup import bootstrap_project

from cellweave.core.errors import InputError, listing
from cellweave.shell.project import CONF, enclosing_project, logging_file
from cellweave.shell.slicing import completed, is_slice, without_finished_steps

logger = logging.getLogger(__name__)


def run_pipelines(names: list[str], options: dict[str, Any]) -> None:
    """``options`` are those of ``kedro run``."""
    if project := enclosing_project():
        bootstrap_project(project)
    else:
        kedro.configure_project("cellweave")
    # Kedro seeks its logging file in the working directory, which may be a project's subfolder.
    if "KEDRO_LOGGING_CONFIG" not in os.environ and enclosing_project() != Path.cwd():
        kedro.configure_logging(yaml.safe_load(logging_file().read_text(encoding="utf-8")))
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    if unknown := set(names) - set(kedro.pipelines):
        known = [name for name in kedro.pipelines if name != "__default__"]
        raise InputError(f"There is no pipeline {listing(unknown)}. Choose {listing(known, 20)}.")
    if not (options.get("conf_source") or enclosing_project()):
        options = options | {"conf_source": str(CONF)}
        kedro.settings.CONFIG_LOADER_ARGS.update(default_run_env="base", workspace=Path.cwd())
    # A scheduler's SIGTERM then closes the run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with warnings.catch_warnings():
        # These are about our code, not the user's result. PYTHONWARNINGS=default shows them.
        if not sys.warnoptions:
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.simplefilter("ignore", FutureWarning)
            warnings.showwarning = lambda text, *_, **__: logger.warning("Warning: %s", text)
        if chosen := (completed if is_slice(options) else without_finished_steps)(names, options):
            click.get_current_context().invoke(kedro_run, pipeline=None, pipelines=names, **chosen)
