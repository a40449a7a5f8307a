"""From new junction reads and a trained model to splicing states and PSI."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.preprocess.pipeline import with_cell_table
from cellweave.pipelines.splice_vae.nodes import compare_labels
from cellweave.pipelines.splice_vae.pipeline import COLUMNS
from cellweave.pipelines.splice_vae_predict import nodes

_MODEL = "splice_vae_reference"


def _own(*names: str) -> list[str]:
    return [f"splice_vae_predict_{name}" for name in names]


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            with_cell_table("new_junctions"),
            Node(
                nodes.match_events,
                ["new_junctions_with_table", _MODEL, *COLUMNS],
                *_own("input"),
                name="match_events",
            ),
            Node(
                nodes.embed_cells,
                [*_own("input"), _MODEL, "params:splice_vae_predict", "params:device"],
                _own("embedding", "cells", "psi"),
                name="decode_new_psi",
            ),
            Node(compare_labels, *_own("input", "differential"), name="compare_new_labels"),
            Node(
                nodes.report_splicing,
                [
                    *_own("cells", "differential"),
                    _MODEL,
                    "params:input",
                    "params:seed",
                    "params:device",
                ],
                _own("metrics", "report"),
                name="report_new_splicing",
            ),
        ]
    )
