"""From the user's file to checked cells and chosen genes."""

from kedro.pipeline import Node, Pipeline

from cellweave.methods.preprocess import cells, genes
from cellweave.pipelines.preprocess import nodes
from cellweave.pipelines.wiring import namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("counts"),
        Node(
            cells.collect_cells,
            [
                "annotated",
                "params:counts_layer",
                "params:batch_key",
                "params:label_key",
                "params:preprocess",
            ],
            "all_cells",
            name="find_counts",
            tags="prepare",
        ),
        Node(
            cells.filter_cells,
            ["all_cells", "params:preprocess"],
            ["kept_cells", "dropped_cells"],
            name="filter_cells",
            tags="prepare",
        ),
        Node(
            cells.split_cells,
            ["kept_cells", "params:preprocess.query_fraction", "params:seed"],
            ["reference_cells", "query"],
            name="split_cells",
            tags="prepare",
        ),
        Node(
            genes.select_genes,
            ["reference_cells", "marker_panel", "params:preprocess"],
            ["cells", "dropped_genes"],
            name="select_genes",
            tags="prepare",
        ),
        Node(
            nodes.report_quality,
            ["cells", "query", "dropped_cells", "dropped_genes", "params:input"],
            ["metrics", "report"],
            name="report_quality",
            tags="report",
        ),
    ]
    return namespaced("preprocess", steps)
