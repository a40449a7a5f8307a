"""From the user's file to a model, an embedding and a report."""

from kedro.pipeline import Node, Pipeline

from cellweave.pipelines.hvae import nodes
from cellweave.pipelines.preprocess import pipeline as preprocess
from cellweave.pipelines.wiring import RUN, namespaced


def create_pipeline() -> Pipeline:
    steps = [
        Node(
            nodes.train_model,
            ["preprocess.cells", "params:hvae", *RUN],
            ["model", "history"],
            name="train_model",
            tags="train",
        ),
        Node(
            nodes.embed_cells,
            ["preprocess.cells", "model", "params:device"],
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
