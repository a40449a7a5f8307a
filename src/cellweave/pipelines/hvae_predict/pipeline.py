"""From new counts and a trained HVAE to an embedding in the reference's space."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.hvae_predict import nodes
from cellweave.pipelines.preprocess.pipeline import own_cells

_CELLS = "hvae_predict_input"


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            own_cells("hvae_predict", "new_counts", "hvae_reference", "check_cells_to_map"),
            Node(
                nodes.map_cells,
                [_CELLS, "hvae_reference", "params:hvae_predict", "params:seed", "params:device"],
                ["mapped_cells", "hvae_predict_embedding", "hvae_predict_cells"],
                name="map_cells",
            ),
            Node(
                nodes.report_mapping,
                [_CELLS, "mapped_cells", "hvae_reference", "params:input", "params:seed"],
                ["hvae_predict_metrics", "hvae_predict_report"],
                name="report_mapping",
            ),
        ]
    )
