"""From labelled counts to a tested classifier, an embedding and every cell's label."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.supervised import nodes
from cellweave.pipelines.wiring import RUN, checked_cells, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("counts"),
        checked_cells(),
        Node(
            nodes.without_query,
            ["input", "params:preprocess.query_fraction", "params:seed"],
            "training_cells",
            name="set_query_aside",
            tags="prepare",
        ),
        Node(
            nodes.evaluate_model,
            ["training_cells", "reference", "params:supervised", *RUN],
            "evaluation",
            name="test_on_held_out_cells",
            tags="train",
        ),
        Node(
            nodes.train_classifier,
            ["training_cells", "evaluation", "reference", "params:supervised", *RUN],
            ["model", "history"],
            name="train_on_all_labels",
            tags="train",
        ),
        Node(
            nodes.label_own_cells,
            ["input", "model", "params:supervised", "params:device"],
            ["labels", "embedding", "predictions", "cells"],
            name="label_cells",
            tags="infer",
        ),
        Node(
            nodes.report_classifier,
            [
                "input",
                "labels",
                "evaluation",
                "model",
                "params:input",
                "params:supervised",
                "params:seed",
            ],
            ["metrics", "report"],
            name="report_classifier",
            tags="report",
        ),
    ]
    return namespaced("supervised", steps)
