"""From the user's file to a model, an embedding and a report."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.hvae import nodes
from cellweave.pipelines.preprocess import pipeline as preprocess
from cellweave.pipelines.wiring import RUN, namespaced


def create_pipeline() -> Pipeline:
    steps = [
        Node(
            nodes.note_conditions,
            ["preprocess.cells", "params:condition_key"],
            "input",
            name="note_conditions",
            tags="prepare",
        ),
        Node(
            nodes.train_model,
            ["input", "params:hvae", *RUN],
            ["model", "history"],
            name="train_model",
            tags="train",
        ),
        Node(
            nodes.embed_cells,
            ["input", "model", "params:device"],
            ["embedding", "cells"],
            name="embed_cells",
            tags="infer",
        ),
        Node(
            nodes.report_integration,
            ["cells", "model", "params:input", "params:seed"],
            ["metrics", "report"],
            name="report_integration",
            tags="report",
        ),
    ]
    return preprocess.create_pipeline() + namespaced("hvae", steps)
