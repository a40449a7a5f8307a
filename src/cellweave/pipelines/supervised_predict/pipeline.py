"""From new counts and a trained classifier to every cell's label."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess.pipeline import own_cells
from cellweave.pipelines.supervised_predict import nodes

_CELLS, _OPTIONS = "supervised_predict_input", "params:supervised_predict"


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            own_cells(
                "supervised_predict", "new_counts", "supervised_reference", "check_cells_to_label"
            ),
            Node(
                nodes.label_cells,
                [_CELLS, "supervised_reference", _OPTIONS, "params:device"],
                [
                    "new_labels",
                    "supervised_predict_embedding",
                    "supervised_predict_predictions",
                    "supervised_predict_cells",
                ],
                name="label_new_cells",
            ),
            Node(
                nodes.report_labels,
                [
                    _CELLS,
                    "new_labels",
                    "supervised_reference",
                    "params:input",
                    _OPTIONS,
                    "params:seed",
                ],
                ["supervised_predict_metrics", "supervised_predict_report"],
                name="report_labels",
            ),
        ]
    )
