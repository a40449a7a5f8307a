"""From the user's file to what differs between its conditions."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.compare import nodes
from cellweave.pipelines.wiring import namespaced, with_cell_table

_TABLES = ["abundance", "samples", "cell_counts", "by_sample", "genes", "events", "gene_sets"]


def create_pipeline() -> Pipeline:
    keys = [f"params:{name}_key" for name in ("sample", "batch", "condition", "label")]
    steps = [
        with_cell_table("study"),
        Node(
            nodes.check_design,
            ["annotated", "cleaned", *keys, "params:compare"],
            ["design", "groups", "notes"],
            name="check_design",
            tags="prepare",
        ),
        Node(
            nodes.compare_conditions,
            [
                "annotated",
                "design",
                "groups",
                "gene_set_file",
                "params:counts_layer",
                "params:compare",
            ],
            _TABLES,
            name="compare_conditions",
            tags="infer",
        ),
        Node(
            nodes.report_comparison,
            ["notes", "origin", "params:compare", *_TABLES],
            ["metrics", "report"],
            name="report_comparison",
            tags="report",
        ),
    ]
    return namespaced("compare", steps)
