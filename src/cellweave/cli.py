"""``kedro run`` for this project: Kedro's own command, with plain errors and forgiving values."""

import re
import signal
from typing import Any

import click
from kedro.framework.cli.project import run as kedro_run
from kedro.framework.project import pipelines as registered
from omegaconf import OmegaConf

from cellweave.errors import CellweaveError, InputError, listing


class _Params(click.Option):
    """``key=value`` pairs, kept as text so that a path may hold a comma or look like a number."""

    def type_cast_value(self, ctx: click.Context, value: Any) -> dict[str, Any]:
        if isinstance(value, dict):  # from a --config file
            return value
        params = OmegaConf.create()
        for text in value or ():
            for pair in re.split(r",(?=\s*[\w.-]+\s*=)", text.strip(", ")):
                key, equals, given = (part.strip() for part in pair.partition("="))
                if not key or not equals:
                    raise click.BadParameter(f"{pair!r} is not of the form key=value.", ctx, self)
                OmegaConf.update(params, key, None if given == "null" else given.strip("\"'"))
        return OmegaConf.to_container(params)  # type: ignore[return-value]


@click.group()
def cli() -> None:
    """Commands that replace Kedro's."""


@cli.command(
    params=[
        *(option for option in kedro_run.params if option.name != "params"),
        _Params(["--params"], multiple=True, help="Parameters, such as input=cells.h5ad,seed=1."),
    ]
)
def run(pipeline: str | None, pipelines: list[str], **options: Any) -> None:
    """Run a pipeline."""
    names = [pipeline, *pipelines] if pipeline else pipelines
    # A scheduler's SIGTERM then closes the run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if unknown := set(names) - set(registered):
            known = [name for name in registered if name != "__default__"]
            raise InputError(f"There is no pipeline {listing(unknown)}. Choose {listing(known)}.")
        click.get_current_context().invoke(kedro_run, pipeline=None, pipelines=names, **options)
    except Exception as error:
        # Kedro wraps what a dataset raises.
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, CellweaveError | OSError):
                raise click.ClickException(str(cause)) from None
            if isinstance(cause, MemoryError) or "can't allocate memory" in str(cause):
                raise click.ClickException(
                    "This job does not fit in memory. Use fewer cells, or run it with more memory."
                ) from None
            cause = cause.__cause__
        raise
