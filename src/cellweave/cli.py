"""The commands of ``cellweave``, which Kedro also offers in a project folder."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import click
from kedro.framework.cli.project import run as kedro_run
from omegaconf import OmegaConf

from cellweave.core.errors import CellweaveError, InputError, listing
from cellweave.shell.project import create_project, option_groups, tracking_uri
from cellweave.shell.typos import refuse_typos

# The libraries' imports leave about a million objects, none of them garbage. Each full collection
# would visit them all: again and again as they load, and several more times at exit.
gc.set_threshold(*gc.get_threshold()[:2], 100)
atexit.register(gc.freeze)

_PIPELINES = """\b
Pipelines:
  preprocess   Check the counts, filter cells and choose genes
  hvae         A batch-free embedding (runs preprocess first)
  cleanup      Named clusters, and which cells to keep, from an embedding in output
  rename       Your own names for those clusters, from cluster_names
  compare      Genes, shares and splicing that differ by condition_key
  supervised   Cell-type labels, learned from label_key
  velocity     RNA velocity, from spliced and unspliced counts
  splice_vae   Splicing states and PSI, from junction reads
  hvae_predict, supervised_predict, velocity_predict, splice_vae_predict
               The model in reference, applied to new cells

Without --pipeline: preprocess, hvae and cleanup. Without input: simulated demo data.

\b
Example:
  cellweave run --pipeline hvae --params input=cells.h5ad,batch_key=donor,output=results
"""
# The others also take the options of preprocess.
_LISTED_ALONE = ("preprocess", "cleanup", "splice_vae", "splice_vae_predict")
_RUN_HELP = {
    "pipeline": "The pipeline to run.",
    "pipelines": "Several pipelines, separated by commas.",
    "tags": "Only these steps: prepare, train, infer or report. Settings come from output.",
    "from_nodes": "Only these nodes, such as hvae.embed_cells, and those after them.",
    "to_outputs": "Only what it takes to make these datasets, such as hvae.model.",
    "only_missing_outputs": "Only what makes the files that are missing, and what follows.",
    "runner": "ThreadRunner runs independent nodes at once.",
    "env": "A folder in conf to use in place of conf/local.",
    "config": "A YAML file of these options.",
    "conf_source": "A folder to use in place of conf.",
}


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


def _run_options() -> Iterator[click.Parameter]:
    """Kedro's own, in fewer words."""
    for option in map(copy, kedro_run.params):
        if isinstance(option, click.Option) and option.name != "params":
            option.help = _RUN_HELP.get(str(option.name))
            option.hidden = option.help is None
            yield option


_PARAMS = _Params(["--params"], multiple=True, help="key=value,... 'cellweave options' lists them.")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from kedro.validation import ParameterValidationError

        # Kedro wraps what a dataset raises.
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, CellweaveError | OSError):
                raise click.ClickException(str(cause)) from None
            if isinstance(cause, ParameterValidationError):
                raise click.ClickException(re.sub(r"\s*For further .*", "", str(cause))) from None
            if isinstance(cause, MemoryError) or "can't allocate memory" in str(cause):
                raise click.ClickException(
                    "This job does not fit in memory. Use fewer cells, or run it with more memory."
                ) from None
            cause = cause.__cause__
        raise


@click.group(epilog=_PIPELINES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cellweave")
def cli() -> None:
    """Single-cell counts to an embedding, clusters, labels, velocity and splicing states."""


@cli.command(params=[*_run_options(), _PARAMS], epilog=_PIPELINES)
@_plain_errors()
def run(pipeline: str | None, pipelines: list[str], **options: Any) -> None:
    """Run a pipeline. After a kill, the same command goes on."""
    options["params"] = options["params"] or {}
    if not options["conf_source"]:
        refuse_typos(options["params"])
    from cellweave.shell.running import run_pipelines

    run_pipelines([pipeline, *pipelines] if pipeline else pipelines, options)


@cli.command()
@click.argument("pipeline", required=False)
@_plain_errors()
def options(pipeline: str | None) -> None:
    """List every run's options, and PIPELINE's, with their defaults."""
    groups = option_groups()
    click.echo(groups.pop(""))
    if pipeline is None:
        click.echo(f"For a pipeline's own: cellweave options {'|'.join(groups)}")
    elif pipeline not in groups:
        raise InputError(f"There is no pipeline {pipeline!r}. Choose {listing(groups, 20)}.")
    else:
        names = [pipeline] if pipeline in _LISTED_ALONE else ["preprocess", pipeline]
        click.echo("\n".join(groups[name].rstrip() + "\n" for name in names))
        click.echo(f"Set them as --params seed=1,{pipeline}.<option>=<value>.")


@cli.command(params=[_PARAMS])
@click.option("--pipeline", required=True, help="The pipeline to run.")
@click.option("--over", required=True, help="A parameter and its values, such as seed=1,2,3.")
@click.option("--score", help="A name in metrics.json, after a minus if lower is better.")
@_plain_errors()
def sweep(pipeline: str, params: dict[str, Any], over: str, score: str | None) -> None:
    """Run once for each value of a parameter, and name the best run."""
    from cellweave.shell import sweeping
    from cellweave.shell.mlflow_store import latest_run

    table = sweeping.sweep(pipeline, params, over, score)
    table["MLflow run"] = [latest_run(folder.resolve()) for folder in table["output"]]
    value, _, folder, run_id = table.iloc[0]
    click.echo(table.to_string(index=False))
    click.echo(f"Best: {table.columns[0]}={value}, in {folder}, MLflow run {run_id}")


@cli.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@_plain_errors()
def init(folder: Path) -> None:
    """Write a project folder, for editing defaults and for Kedro-Viz."""
    create_project(folder)
    click.echo(f"Edit {folder / 'conf' / 'base'}. In {folder}, use: kedro run, kedro viz")


@cli.command()
@click.option("--port", default=5000, show_default=True)
def mlflow(port: int) -> None:
    """Browse and compare past runs, at http://127.0.0.1:5000."""
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    if (uri := tracking_uri()).startswith("http"):
        raise click.ClickException(f"The runs are on the server {uri}. Open that.")
    from cellweave.shell.mlflow_store import follow_move

    follow_move(uri)
    server = ["server", "--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "mlflow", *server, "--workers", "1"])
