"""The Kedro hooks that wrap a run in its checks, its output folder and its MLflow run."""

import atexit
import logging
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Node, Pipeline

import cellweave
from cellweave.core.errors import InputError, listing
from cellweave.data.large.streamed import StreamedCounts
from cellweave.shell.index import own_index
from cellweave.shell.joining import summarising
from cellweave.shell.output_folder import locked, staged_results
from cellweave.shell.parameters import RunParams
from cellweave.shell.plan import parameters_of, plan_run
from cellweave.shell.provenance import WORK
from cellweave.shell.slicing import combined
from cellweave.shell.tracking import run_name, tracked_run
from cellweave.training.resume import resumable

logger = logging.getLogger(__name__)

# The inputs through which an option reaches a pipeline, and what to do if it has none of them.
_READ_THROUGH = {
    "counts_layer": (
        r"params:counts_layer|.*junctions",
        "For velocity, name the layers with velocity.spliced_layer and velocity.unspliced_layer.",
    ),
    "sample_key": (
        "params:sample_key",
        "It is for cleanup, compare and splice_vae.",
    ),
    "condition_key": ("params:condition_key", "It is for hvae and compare."),
    "gene_sets": ("gene_set_file", "They are for compare."),
    "type_markers": ("type_markers", "They name cleanup's clusters."),
    "cluster_names": ("cluster_names", "Add --pipeline rename."),
    "markers": ("marker_panel", "They are for hvae's marker head."),
}


class RunHooks:
    def __init__(self) -> None:
        self._open = ExitStack()
        self._streamed: list[StreamedCounts] = []
        # Kedro calls no hook on Ctrl-C: such a run is closed at exit, or when the next one starts.
        atexit.register(self._abandon, KeyboardInterrupt())

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        self._abandon(KeyboardInterrupt())
        if "ParallelRunner" in run_params["runner"]:
            raise InputError(
                "ParallelRunner would copy the counts into a process for each node, and cannot "
                "share their scratch files. Use ThreadRunner, or leave out --runner."
            )
        self._begun, self._n_nodes = 0, len(pipeline.nodes)
        given = catalog.load("parameters")
        params = RunParams.parse(given, own=given)
        with ExitStack() as stack:
            if params.devices > 1 or "LOCAL_RANK" in os.environ:
                stack.enter_context(cellweave.on_devices(params.devices, params.device))
            self._start(run_params, params, pipeline, catalog, stack)
            self._open = stack.pop_all()

    def _start(
        self,
        run_params: dict[str, Any],
        params: RunParams,
        pipeline: Pipeline,
        catalog: DataCatalog,
        stack: ExitStack,
    ) -> None:
        whole = combined(run_params["pipeline_names"])
        plan = plan_run(pipeline, whole, catalog, params)
        typed = run_params["runtime_params"] or {}
        # A slice also gets the recorded parameters that way.
        _check_typed_options(whole, {} if run_params["node_names"] else typed)
        name = "+".join(run_params["pipeline_names"] or ["default"])
        source = next((record.input for record in plan.provenance.values()), params.input)
        # Left in reverse, so the results are in place before anything is sent to MLflow.
        tracked = stack.enter_context(
            tracked_run(
                Path(run_params["project_path"]),
                run_name(name, source, params.preset, {} if run_params["node_names"] else typed),
                {"pipeline": name, **_used_by(pipeline, params), "output": str(plan.output)},
                plan.results.values(),
            )
        )
        stack.enter_context(locked(plan.output))
        tracked.succeed(plan.output / WORK / "mlflow_run")
        stack.enter_context(
            resumable(plan.output / WORK / ("+".join(sorted(plan.provenance)) or "own"))
        )
        stack.callback(self._streamed.clear)
        if plan.provenance:
            stack.enter_context(summarising(plan.output, self._streamed))
        staging = stack.enter_context(
            staged_results(plan.output, plan.provenance, plan.kept, overwrite=params.overwrite)
        )
        for dataset in plan.results.values():
            stack.enter_context(dataset.staged_in(staging))
        self._reports = [d.final_path for n, d in plan.results.items() if n.endswith(".report")]
        self._output = plan.output

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        self._begun += 1
        stage = node.name.rpartition(".")[2].replace("_", " ").capitalize()
        logger.info("[%d/%d] %s", self._begun, self._n_nodes, stage)

    @hook_impl
    def after_dataset_saved(self, data: Any) -> None:
        # The joined file needs these counts, and would have to read the input again.
        if isinstance(counts := getattr(data, "X", None), StreamedCounts):
            self._streamed.append(counts)

    @hook_impl
    def after_pipeline_run(self) -> None:
        self._open.close()
        for path in self._reports:
            logger.info("Report: %s", path)
        if index := own_index(self._output):
            logger.info("All reports in this folder: %s", index)

    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        self._abandon(error)

    def _abandon(self, error: BaseException) -> None:
        self._open.__exit__(type(error), error, error.__traceback__)


def _used_by(pipeline: Pipeline, params: RunParams) -> dict[str, Any]:
    """Without other pipelines' groups of options, which would drown a comparison of runs."""
    return {
        name: value
        for name, value in params.model_dump().items()
        if not isinstance(value, dict) or name in parameters_of(pipeline)
    }


def _check_typed_options(pipeline: Pipeline, typed: dict[str, Any]) -> None:
    """Those in conf may be meant for other pipelines. Those typed for this run are not."""
    inputs = pipeline.inputs()
    for name, (readers, cure) in _READ_THROUGH.items():
        if typed.get(name) and not any(re.fullmatch(readers, given) for given in inputs):
            raise InputError(f"This pipeline does not use {name}. {cure}")
    read = parameters_of(pipeline)
    if idle := [name for name, v in typed.items() if isinstance(v, dict) and name not in read]:
        logger.warning("This pipeline does not use the options of %s.", listing(idle))
    query = "params:preprocess.query_fraction"
    if typed.get("preprocess", {}).get("query_fraction") and query not in inputs:
        raise InputError("This pipeline sets no cells aside. Leave out preprocess.query_fraction.")
