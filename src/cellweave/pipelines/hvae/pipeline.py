"""From preprocessed cells to a model, an embedding and a report."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.hvae import nodes


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                nodes.train_model,
                ["preprocess_cells", "params:hvae", "params:seed", "params:device"],
                ["hvae_model", "hvae_history"],
                name="train_hvae",
            ),
            Node(
                nodes.embed_cells,
                ["preprocess_cells", "hvae_model", "params:device"],
                ["hvae_embedding", "hvae_cells"],
                name="embed_cells",
            ),
            Node(
                nodes.report_integration,
                ["hvae_cells", "hvae_model", "hvae_history", "params:input", "params:seed"],
                ["hvae_metrics", "hvae_report"],
                name="report_integration",
            ),
        ]
    )
