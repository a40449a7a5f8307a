"""Running part of a pipeline: which nodes that takes, and with which parameters."""

import logging
from pathlib import Path
from typing import Any

from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import DataCatalog, MemoryDataset
from kedro.pipeline import Pipeline
from omegaconf import OmegaConf

from cellweave.core.errors import InputError, listing
from cellweave.core.options import preset_name
from cellweave.shell.datasets.base import ResultDataset
from cellweave.shell.output_folder import results_in
from cellweave.shell.parameters import RunParams
from cellweave.shell.plan import datasets_of, plan_run
from cellweave.shell.provenance import RUN_FILE, Provenance

logger = logging.getLogger(__name__)

# The options of ``kedro run``, and those of ``Pipeline.filter`` that they stand for.
_FILTERS = {
    name: name for name in "tags node_names from_nodes to_nodes from_inputs to_outputs".split()
}
_FILTERS["namespaces"] = "node_namespaces"
_ONLY_MISSING = "only_missing_outputs"


def combined(names: list[str] | None) -> Pipeline:
    return Pipeline([pipelines[name] for name in names or ["__default__"]])


def is_slice(options: dict[str, Any]) -> bool:
    return any(options.get(name) for name in (*_FILTERS, _ONLY_MISSING))


def completed(names: list[str], options: dict[str, Any]) -> dict[str, Any] | None:
    """The options of ``kedro run`` for this slice, or None if there is nothing to do."""
    whole, typed, catalog = combined(names), options["params"], _catalog(options)
    try:
        part = whole.filter(**{ours: options.get(theirs) for theirs, ours in _FILTERS.items()})
    except ValueError as error:
        tags = sorted({tag for node in whole.nodes for tag in node.tags})
        nodes = [node.name for node in whole.nodes]
        raise InputError(f"{error} The tags are {tags}, and the nodes {nodes}.") from None
    if options.get(_ONLY_MISSING):
        if not (missing := [name for name in part.all_outputs() if _is_missing(name, catalog)]):
            logger.info("No output is missing.")
            return None
        # A model that is trained again outdates what was made from the earlier one.
        part = part.from_nodes(*(n.name for n in part.only_nodes_with_outputs(*missing).nodes))
    params = OmegaConf.to_container(OmegaConf.merge(_recorded(whole, catalog, typed), typed))
    chosen = {"node_names": _with_unstored_inputs(part, whole, catalog), "params": params}
    return options | dict.fromkeys(_FILTERS, ()) | {_ONLY_MISSING: False} | chosen


def without_finished_steps(names: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """Where only a later pipeline's options have changed, the options that run it alone."""
    whole = combined(names)
    if len({node.namespace for node in whole.nodes}) < 2:
        return options
    catalog = _catalog(options)
    results = datasets_of(ResultDataset, whole.all_outputs(), catalog)
    given = catalog.load("parameters")
    if not any(dataset.final_path.with_name(RUN_FILE).exists() for dataset in results.values()):
        return options
    plan = plan_run(whole, whole, catalog, RunParams.parse(given, own=given))
    stored = results_in(plan.output)
    finished = {
        name
        for name, new in plan.provenance.items()
        if name in stored and stored[name].stands_for(new, plan.output / name)
    }
    # A result that lies elsewhere, or that an earlier slice left out, is made again.
    wanted = [
        name
        for name, dataset in results.items()
        if name not in plan.results
        or dataset.pipeline not in finished
        or _is_missing(name, catalog)
    ]
    if not finished or not wanted:
        return options
    part = whole.from_nodes(*(node.name for node in whole.only_nodes_with_outputs(*wanted).nodes))
    part += whole.only_nodes_with_namespaces(sorted({str(node.namespace) for node in part.nodes}))
    if kept := sorted(finished - {node.namespace for node in part.nodes}):
        logger.info("The results of %s are up to date, and are kept.", listing(kept))
    return options | {"node_names": _with_unstored_inputs(part, whole, catalog)}


def _catalog(options: dict[str, Any]) -> DataCatalog:
    where: Any = {name: options.get(name) for name in ("env", "conf_source")}
    session: Any = KedroSession.create(runtime_params=options["params"], **where)
    with session:
        return session.load_context().catalog


def _with_unstored_inputs(part: Pipeline, whole: Pipeline, catalog: DataCatalog) -> list[str]:
    """The names of its nodes, and of those that make what it needs and no file holds."""
    while unstored := [
        n for n in part.inputs() & whole.all_outputs() if not _is_stored(n, catalog)
    ]:
        part += whole.only_nodes_with_outputs(*unstored)
    return [node.name for node in part.nodes]


def _is_stored(name: str, catalog: DataCatalog) -> bool:
    return not isinstance(catalog.get(name), MemoryDataset | None)


def _is_missing(name: str, catalog: DataCatalog) -> bool:
    dataset = catalog.get(name)
    was_empty = isinstance(dataset, ResultDataset) and dataset.was_empty()
    return _is_stored(name, catalog) and not (catalog.exists(name) or was_empty)


def _recorded(whole: Pipeline, catalog: DataCatalog, typed: dict[str, Any]) -> dict[str, Any]:
    """The parameters that the output folder's results were made with; the earliest step's win."""
    params: dict[str, Any] = {}
    for node in reversed(whole.nodes):
        for dataset in datasets_of(ResultDataset, node.outputs, catalog).values():
            if Path(folder := dataset.final_path.parent, RUN_FILE).exists():
                record = Provenance.read(folder)
                params |= {"input": record.input} if record.params is None else record.params
    # Recorded options would beat a new preset.
    is_new_preset = "preset" in typed and preset_name(typed["preset"]) != params.get("preset")
    return {name: v for name, v in params.items() if not (is_new_preset and isinstance(v, dict))}
