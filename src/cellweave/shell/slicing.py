"""Running part of a pipeline: which nodes that takes, and with which parameters."""

import logging
from pathlib import Path
from typing import Any

from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import DataCatalog, MemoryDataset
from kedro.pipeline import Pipeline
from omegaconf import OmegaConf

from cellweave.core.errors import InputError
from cellweave.core.options import preset_name
from cellweave.shell.datasets.base import ResultDataset
from cellweave.shell.plan import datasets_of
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
    whole, typed = combined(names), options["params"]
    where: Any = {name: options.get(name) for name in ("env", "conf_source")}
    session: Any = KedroSession.create(runtime_params=typed, **where)
    with session:
        catalog = session.load_context().catalog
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
    while unstored := [
        n for n in part.inputs() & whole.all_outputs() if not _is_stored(n, catalog)
    ]:
        part += whole.only_nodes_with_outputs(*unstored)
    params = OmegaConf.to_container(OmegaConf.merge(_recorded(whole, catalog, typed), typed))
    chosen = {"node_names": [node.name for node in part.nodes], "params": params}
    return options | dict.fromkeys(_FILTERS, ()) | {_ONLY_MISSING: False} | chosen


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
