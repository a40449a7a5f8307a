"""From the user's file to checked cells and chosen genes."""

from kedro.pipeline import Node, Pipeline

from cellweave.methods.preprocess import cells, genes
from cellweave.pipelines.preprocess import nodes

_WHERE = ["params:counts_layer", "params:batch_key", "params:label_key", "params:preprocess"]


def with_cell_table(counts: str) -> Node:
    return Node(
        nodes.add_cell_table,
        [counts, "cell_table"],
        f"{counts}_with_table",
        name=f"add_cell_table_to_{counts}",
    )


def own_cells(pipeline: str, counts: str, reference: str, name: str) -> Pipeline:
    """The checks and cell filters alone, for a pipeline that has genes of its own."""
    reading = Node(
        nodes.read_cells,
        [f"{counts}_with_table", reference, *_WHERE],
        [f"{pipeline}_input", f"{pipeline}_dropped_cells"],
        name=name,
    )
    return Pipeline([with_cell_table(counts), reading])


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            with_cell_table("counts"),
            Node(
                cells.collect_cells,
                ["counts_with_table", *_WHERE],
                "all_cells",
                name="find_counts",
            ),
            Node(
                cells.filter_cells,
                ["all_cells", "params:preprocess"],
                ["kept_cells", "preprocess_dropped_cells"],
                name="filter_cells",
            ),
            Node(
                cells.split_cells,
                ["kept_cells", "params:preprocess.query_fraction", "params:seed"],
                ["reference_cells", "preprocess_query"],
                name="split_cells",
            ),
            Node(
                genes.select_genes,
                ["reference_cells", "marker_panel", "params:preprocess"],
                ["preprocess_cells", "preprocess_dropped_genes"],
                name="select_genes",
            ),
            Node(
                nodes.report_quality,
                [
                    "preprocess_cells",
                    "preprocess_query",
                    "preprocess_dropped_cells",
                    "preprocess_dropped_genes",
                    "params:input",
                ],
                ["preprocess_metrics", "preprocess_report"],
                name="report_quality",
            ),
        ]
    )
