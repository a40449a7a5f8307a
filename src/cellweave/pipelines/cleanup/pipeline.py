"""From an embedding to sound cells, named clusters and a report."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.cleanup import nodes
from cellweave.pipelines.wiring import RUN, namespaced


def create_pipeline() -> Pipeline:
    """Clean what an earlier run left in the output folder."""
    gathering = Node(
        nodes.gather_cells,
        ["source_embedding", "source_cells", "cell_table", "params:batch_key", "params:label_key"],
        ["embedding", "input"],
        name="gather_cells",
        tags="prepare",
    )
    cleaning = _cleaning("input", "embedding", "input", "source_origin")
    return namespaced("cleanup", [gathering, *cleaning])


def after_hvae() -> Pipeline:
    """Clean what ``hvae`` makes in the same run."""
    cleaning = _cleaning("preprocess.cells", "hvae.embedding", "hvae.cells", "params:input")
    return namespaced("cleanup", cleaning)


def _cleaning(earliest: str, embedding: str, cells: str, origin: str) -> list[Node]:
    """``earliest`` holds the cells before any training, so that mistakes show before it."""
    return [
        Node(
            nodes.check_samples_and_markers,
            [earliest, "params:sample_key", "type_markers", "reference", "params:device"],
            ["samples", "clues"],
            name="check_samples_and_markers",
            tags="prepare",
        ),
        Node(
            nodes.clean_cells,
            [embedding, cells, "samples", "params:cleanup", "params:seed"],
            ["first_clusters", "mapped"],
            name="clean_cells",
            tags="infer",
        ),
        Node(
            nodes.cluster_again,
            ["first_clusters", "mapped", "clues", "params:cleanup", *RUN],
            ["confidence", "filtered"],
            name="cluster_again",
            tags="infer",
        ),
        Node(
            nodes.name_clusters,
            ["confidence", "mapped", "clues", "params:seed"],
            ["markers", "dots", "clusters", "names", "cells"],
            name="name_clusters",
            tags="infer",
        ),
        Node(
            nodes.report_cleanup,
            ["confidence", "markers", "dots", "clusters", origin, "params:cleanup", "params:seed"],
            ["metrics", "report"],
            name="report_cleanup",
            tags="report",
        ),
    ]
