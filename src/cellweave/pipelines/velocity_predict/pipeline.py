"""From new cells and trained kinetics to velocities, and a verdict on them."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.velocity.pipeline import finding_layers
from cellweave.pipelines.velocity_predict import nodes
from cellweave.pipelines.wiring import RUN, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("new_splicing_counts"),
        finding_layers("params:velocity_predict"),
        Node(
            nodes.infer_velocity,
            ["input", "reference", "params:velocity_predict", *RUN],
            "cells",
            name="infer_velocity",
            tags="infer",
        ),
        Node(
            nodes.report_velocity,
            ["cells", "reference", "params:input", *RUN],
            ["metrics", "permutation_scores", "drivers", "report"],
            name="judge_velocity",
            tags="report",
        ),
    ]
    return namespaced("velocity_predict", steps)
