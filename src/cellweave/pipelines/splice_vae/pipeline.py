"""From junction reads to splicing states, PSI and the events that differ between labels."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess.pipeline import with_cell_table
from cellweave.pipelines.splice_vae import nodes

COLUMNS = ["params:batch_key", "params:label_key", "params:sample_key"]
_CELLS, _OPTIONS, _MODEL = "splice_vae_input", "params:splice_vae", "splice_vae_model"
_FITTING = [_CELLS, _OPTIONS, "params:seed", "params:device"]


def create_pipeline() -> Pipeline:
    evidence = ["splice_vae_cells", "hidden_event_errors", "splice_vae_differential"]
    return Pipeline(
        [
            with_cell_table("junctions"),
            Node(
                nodes.find_events,
                ["junctions_with_table", *COLUMNS, _OPTIONS],
                [_CELLS, "splice_vae_dropped_junctions"],
                name="find_events",
            ),
            Node(
                nodes.train_model,
                _FITTING,
                [_MODEL, "splice_vae_history"],
                name="train_splicing_model",
            ),
            Node(
                nodes.embed_cells,
                [_CELLS, _MODEL, _OPTIONS, "params:device"],
                ["splice_vae_embedding", "splice_vae_cells", "splice_vae_psi"],
                name="decode_psi",
            ),
            Node(nodes.predict_hidden_events, _FITTING, evidence[1], name="predict_hidden_events"),
            Node(nodes.compare_labels, _CELLS, evidence[2], name="compare_labels"),
            Node(
                nodes.report_splicing,
                [*evidence, _MODEL, "params:input", "params:seed"],
                ["splice_vae_metrics", "splice_vae_report"],
                name="report_splicing",
            ),
        ]
    )
