"""From an embedding to clusters, confidences, kept cells and a report."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.cleanup import nodes
from cellweave.pipelines.wiring import namespaced


def create_pipeline() -> Pipeline:
    """Clean what an earlier run left in the output folder."""
    gathering = Node(
        nodes.gather_cells,
        ["source_embedding", "source_cells", "cell_table", "params:batch_key", "params:label_key"],
        ["embedding", "input"],
        name="gather_cells",
        tags="prepare",
    )
    cleaning = _cleaning("embedding", "input", "source_origin")
    return namespaced("cleanup", [gathering, *cleaning])


def after_hvae() -> Pipeline:
    """Clean what ``hvae`` makes in the same run."""
    return namespaced("cleanup", _cleaning("hvae.embedding", "hvae.cells", "params:input"))


def _cleaning(embedding: str, cells: str, origin: str) -> list[Node]:
    return [
        Node(
            nodes.clean_cells,
            [embedding, cells, "params:cleanup", "params:seed"],
            ["confidence", "filtered", "cells"],
            name="clean_cells",
            tags="infer",
        ),
        Node(
            nodes.find_markers,
            ["confidence", "cells"],
            "markers",
            name="find_markers",
            tags="infer",
        ),
        Node(
            nodes.report_cleanup,
            ["confidence", "markers", origin, "params:cleanup", "params:seed"],
            ["metrics", "report"],
            name="report_cleanup",
            tags="report",
        ),
    ]
