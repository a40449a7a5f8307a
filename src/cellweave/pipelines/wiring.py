"""What the pipelines' wiring shares. Nodes are tagged prepare, train, infer or report."""

import re

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess import nodes

RUN = ["params:seed", "params:device"]
# The entries of catalog.yml, which all pipelines share.
_INPUTS = r"(new_)?(counts|splicing_counts|junctions|gene_counts)|cell_table|marker_panel"
_INPUTS += "|type_markers|cluster_names|study|gene_set_file"


def namespaced(name: str, steps: list[Node]) -> Pipeline:
    """``cells`` becomes ``<name>.cells``. Inputs, parameters and other pipelines' datasets stay."""
    free = Pipeline(steps).inputs()
    parameters = {given for given in free if given.startswith("params:")}
    inputs = {given for given in free - parameters if "." in given or re.fullmatch(_INPUTS, given)}
    return Pipeline(steps, namespace=name, inputs=inputs, parameters=parameters)


def with_cell_table(counts: str) -> Node:
    return Node(
        nodes.add_cell_table,
        [counts, "cell_table"],
        "annotated",
        name="add_cell_table",
        tags="prepare",
    )


def checked_cells() -> Node:
    """The checks and cell filters alone, for a model that has genes of its own."""
    where = ["params:counts_layer", "params:batch_key", "params:label_key", "params:preprocess"]
    inputs, outputs = ["annotated", "reference", *where], ["input", "dropped_cells"]
    return Node(nodes.read_cells, inputs, outputs, name="check_cells", tags="prepare")
