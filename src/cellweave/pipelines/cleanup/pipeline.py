"""From an embedding to clusters, confidences, kept cells and a report."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.cleanup import nodes


def create_pipeline() -> Pipeline:
    """Clean what an earlier run left in the output folder."""
    gathering = Node(
        nodes.gather_cells,
        ["stored_embedding", "stored_cells", "cell_table", "params:batch_key", "params:label_key"],
        ["embedding_to_clean", "cells_to_clean"],
        name="gather_cells",
    )
    return Pipeline([gathering, _cleaning("embedding_to_clean", "cells_to_clean", "stored_origin")])


def after_hvae() -> Pipeline:
    """Clean what ``hvae`` makes in the same run."""
    return _cleaning("hvae_embedding", "hvae_cells", "params:input")


def _cleaning(embedding: str, cells: str, origin: str) -> Pipeline:
    return Pipeline(
        [
            Node(
                nodes.clean_cells,
                [embedding, cells, "params:cleanup", "params:seed"],
                ["cleanup_confidence", "cleanup_filtered", "cleanup_cells"],
                name="clean_cells",
            ),
            Node(
                nodes.find_markers,
                ["cleanup_confidence", "cleanup_cells"],
                "cleanup_markers",
                name="find_markers",
            ),
            Node(
                nodes.report_cleanup,
                [
                    "cleanup_confidence",
                    "cleanup_markers",
                    origin,
                    "params:cleanup",
                    "params:seed",
                ],
                ["cleanup_metrics", "cleanup_report"],
                name="report_cleanup",
            ),
        ]
    )
