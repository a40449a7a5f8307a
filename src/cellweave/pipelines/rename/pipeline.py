"""From the user's table to corrected names of clusters."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.rename import nodes
from cellweave.pipelines.wiring import namespaced


def create_pipeline() -> Pipeline:
    steps = [
        Node(
            nodes.correct_names,
            ["cleanup.confidence", "cleanup.clusters", "cluster_names"],
            "names",
            name="correct_names",
            tags="infer",
        ),
        Node(
            nodes.report_names,
            ["names", "cleanup.clusters", "cleanup.source_origin"],
            ["metrics", "report"],
            name="report_names",
            tags="report",
        ),
    ]
    return namespaced("rename", steps)
