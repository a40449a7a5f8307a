"""From spliced and unspliced counts to velocities, and a verdict on them."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.velocity import nodes
from cellweave.pipelines.velocity.reading import read_layers
from cellweave.pipelines.wiring import RUN, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("splicing_counts"),
        finding_layers("params:velocity"),
        Node(
            nodes.smooth_counts,
            ["input", "params:velocity", "params:seed"],
            ["moments", "dropped_genes"],
            name="smooth_counts",
            tags="prepare",
        ),
        Node(
            nodes.train_model,
            ["moments", "params:velocity", *RUN],
            ["model", "history"],
            name="fit_kinetics",
            tags="train",
        ),
        Node(
            nodes.infer_velocity,
            ["moments", "model", "params:velocity", *RUN],
            "cells",
            name="infer_velocity",
            tags="infer",
        ),
        Node(
            nodes.report_velocity,
            ["cells", "model", "params:input", *RUN],
            ["metrics", "permutation_scores", "drivers", "report"],
            name="judge_velocity",
            tags="report",
        ),
    ]
    return namespaced("velocity", steps)


def finding_layers(options: str) -> Node:
    """For training and for new cells alike, each with its own ``options``."""
    keys = ["params:batch_key", "params:label_key", "params:preprocess"]
    return Node(
        read_layers,
        ["annotated", "smoothing_embedding", "marker_panel", *keys, options, *RUN],
        ["input", "dropped_cells"],
        name="find_spliced_and_unspliced",
        tags="prepare",
    )
