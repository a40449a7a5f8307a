"""From new junction reads and a trained model to splicing states and PSI."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.splice_vae.nodes import compare_labels
from cellweave.pipelines.splice_vae_predict import nodes
from cellweave.pipelines.wiring import RUN, namespaced, with_cell_table


def create_pipeline() -> Pipeline:
    steps = [
        with_cell_table("new_junctions"),
        Node(
            nodes.match_events,
            [
                "annotated",
                "new_gene_counts",
                "cell_table",
                "reference",
                "params:batch_key",
                "params:label_key",
                "params:sample_key",
            ],
            "input",
            name="match_events",
            tags="prepare",
        ),
        Node(
            nodes.embed_cells,
            ["input", "reference", "params:splice_vae_predict", "params:device"],
            ["embedding", "cells", "psi"],
            name="decode_psi",
            tags="infer",
        ),
        Node(
            nodes.impute_expression,
            ["input", "reference", "params:device"],
            "expression",
            name="impute_expression",
            tags="infer",
        ),
        Node(compare_labels, "input", "differential", name="compare_labels", tags="infer"),
        Node(
            nodes.report_splicing,
            ["cells", "differential", "reference", "params:input", *RUN],
            ["metrics", "report"],
            name="report_splicing",
            tags="report",
        ),
    ]
    return namespaced("splice_vae_predict", steps)
