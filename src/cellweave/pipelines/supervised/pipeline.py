"""From labelled counts to a tested classifier, an embedding and every cell's label."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess.pipeline import own_cells
from cellweave.pipelines.supervised import nodes

_SETTINGS = ["params:supervised", "params:seed", "params:device"]


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            own_cells("supervised", "counts", "stored_classifier", "check_labelled_cells"),
            Node(
                nodes.without_query,
                ["supervised_input", "params:preprocess.query_fraction", "params:seed"],
                "cells_to_learn_from",
                name="set_query_aside",
            ),
            Node(
                nodes.evaluate_model,
                ["cells_to_learn_from", "stored_classifier", *_SETTINGS],
                "supervised_evaluation",
                name="test_on_held_out_cells",
            ),
            Node(
                nodes.train_classifier,
                ["cells_to_learn_from", "supervised_evaluation", "stored_classifier", *_SETTINGS],
                ["supervised_model", "supervised_history"],
                name="train_on_all_labels",
            ),
            Node(
                nodes.label_own_cells,
                ["supervised_input", "supervised_model", "params:supervised", "params:device"],
                [
                    "own_labels",
                    "supervised_embedding",
                    "supervised_predictions",
                    "supervised_cells",
                ],
                name="label_cells",
            ),
            Node(
                nodes.report_classifier,
                [
                    "supervised_input",
                    "own_labels",
                    "supervised_evaluation",
                    "supervised_model",
                    "params:input",
                    "params:supervised",
                    "params:seed",
                ],
                ["supervised_metrics", "supervised_report"],
                name="report_classifier",
            ),
        ]
    )
