"""From spliced and unspliced counts to velocities, and a verdict on them."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess.pipeline import with_cell_table
from cellweave.pipelines.velocity import nodes
from cellweave.pipelines.velocity.reading import read_layers

WHERE = ["params:batch_key", "params:label_key", "params:preprocess"]
_SETTINGS = ["params:velocity", "params:seed", "params:device"]


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            with_cell_table("splicing_counts"),
            Node(
                read_layers,
                ["splicing_counts_with_table", "smoothing_embedding", *WHERE, *_SETTINGS],
                ["velocity_input", "velocity_dropped_cells"],
                name="find_spliced_and_unspliced",
            ),
            Node(
                nodes.smooth_counts,
                ["velocity_input", "params:velocity", "params:seed"],
                ["moments", "velocity_dropped_genes"],
                name="smooth_counts",
            ),
            Node(
                nodes.train_model,
                ["moments", *_SETTINGS],
                ["velocity_model", "velocity_history"],
                name="fit_kinetics",
            ),
            Node(
                nodes.infer_velocity,
                ["moments", "velocity_model", *_SETTINGS],
                "velocity_cells",
                name="infer_velocity",
            ),
            Node(
                nodes.report_velocity,
                ["velocity_cells", "velocity_model", "params:input", *_SETTINGS[1:]],
                ["velocity_metrics", "velocity_permutation_scores", "velocity_report"],
                name="judge_velocity",
            ),
        ]
    )
