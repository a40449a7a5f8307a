"""The pipelines that ``kedro run --pipeline`` accepts."""

from kedro.pipeline import Pipeline

from cellweave.pipelines.hvae import pipeline as hvae
from cellweave.pipelines.preprocess import pipeline as preprocess


def register_pipelines() -> dict[str, Pipeline]:
    prepare = preprocess.create_pipeline()
    integrate = prepare + hvae.create_pipeline()
    return {"__default__": integrate, "preprocess": prepare, "hvae": integrate}
