"""From junction reads to splicing states, PSI and the events that differ between labels."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.splice_vae import joint, nodes
from cellweave.pipelines.wiring import RUN, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("junctions"),
        Node(
            nodes.find_events,
            [
                "annotated",
                "gene_counts",
                "cell_table",
                "params:batch_key",
                "params:label_key",
                "params:sample_key",
                "params:splice_vae",
            ],
            ["input", "dropped_junctions"],
            name="find_events",
            tags="prepare",
        ),
        Node(
            nodes.train_model,
            ["input", "params:splice_vae", *RUN],
            ["model", "history"],
            name="train_model",
            tags="train",
        ),
        Node(
            nodes.embed_cells,
            ["input", "model", "params:splice_vae", "params:device"],
            ["embedding", "cells", "psi"],
            name="decode_psi",
            tags="infer",
        ),
        Node(
            nodes.predict_hidden_events,
            ["input", "params:splice_vae", *RUN],
            "hidden_events",
            name="predict_hidden_events",
            tags="train",
        ),
        Node(
            joint.impute_expression,
            ["input", "model", "params:device"],
            "expression",
            name="impute_expression",
            tags="infer",
        ),
        Node(
            joint.vary_within_types,
            ["input", "params:seed"],
            "within_types",
            name="vary_within_types",
            tags="infer",
        ),
        Node(nodes.compare_labels, "input", "differential", name="compare_labels", tags="infer"),
        Node(
            nodes.report_splicing,
            [
                "cells",
                "hidden_events",
                "differential",
                "within_types",
                "model",
                "params:input",
                "params:seed",
            ],
            ["metrics", "report"],
            name="report_splicing",
            tags="report",
        ),
    ]
    return namespaced("splice_vae", steps)
