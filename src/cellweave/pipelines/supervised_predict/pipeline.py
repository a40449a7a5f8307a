"""From new counts and a trained classifier to every cell's label."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.supervised_predict import nodes
from cellweave.pipelines.wiring import checked_cells, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("new_counts"),
        checked_cells(),
        Node(
            nodes.label_cells,
            ["input", "reference", "params:supervised_predict", "params:device"],
            ["labels", "embedding", "predictions", "cells"],
            name="label_cells",
            tags="infer",
        ),
        Node(
            nodes.report_labels,
            [
                "input",
                "labels",
                "reference",
                "params:input",
                "params:supervised_predict",
                "params:seed",
            ],
            ["metrics", "report"],
            name="report_labels",
            tags="report",
        ),
    ]
    return namespaced("supervised_predict", steps)
