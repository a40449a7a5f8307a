"""From new cells and trained kinetics to velocities, and a verdict on them."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess.pipeline import with_cell_table
from cellweave.pipelines.velocity.pipeline import WHERE
from cellweave.pipelines.velocity.reading import read_layers
from cellweave.pipelines.velocity_predict import nodes

_SETTINGS = ["params:velocity_predict", "params:seed", "params:device"]


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            with_cell_table("new_splicing_counts"),
            Node(
                read_layers,
                ["new_splicing_counts_with_table", "new_smoothing_embedding", *WHERE, *_SETTINGS],
                ["velocity_predict_input", "velocity_predict_dropped_cells"],
                name="find_new_spliced_and_unspliced",
            ),
            Node(
                nodes.infer_velocity,
                ["velocity_predict_input", "velocity_reference", *_SETTINGS],
                "velocity_predict_cells",
                name="infer_new_velocity",
            ),
            Node(
                nodes.report_velocity,
                ["velocity_predict_cells", "velocity_reference", "params:input", *_SETTINGS[1:]],
                [
                    "velocity_predict_metrics",
                    "velocity_predict_permutation_scores",
                    "velocity_predict_report",
                ],
                name="judge_new_velocity",
            ),
        ]
    )
