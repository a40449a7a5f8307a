"""From new counts and a trained HVAE to an embedding in the reference's space."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.hvae_predict import nodes
from cellweave.pipelines.wiring import RUN, checked_cells, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("new_counts"),
        checked_cells(),
        Node(
            nodes.map_cells,
            ["input", "reference", "params:hvae_predict", *RUN],
            ["mapping", "embedding", "cells"],
            name="map_cells",
            tags="infer",
        ),
        Node(
            nodes.report_mapping,
            ["input", "mapping", "reference", "params:input", "params:seed"],
            ["metrics", "report"],
            name="report_mapping",
            tags="report",
        ),
    ]
    return namespaced("hvae_predict", steps)
