"""The pipelines that ``kedro run --pipeline`` accepts."""

from kedro.pipeline import Pipeline

from cellweave.pipelines.cleanup import pipeline as cleanup
from cellweave.pipelines.hvae import pipeline as hvae
from cellweave.pipelines.hvae_predict import pipeline as hvae_predict
from cellweave.pipelines.preprocess import pipeline as preprocess
from cellweave.pipelines.splice_vae import pipeline as splice_vae
from cellweave.pipelines.splice_vae_predict import pipeline as splice_vae_predict
from cellweave.pipelines.supervised import pipeline as supervised
from cellweave.pipelines.supervised_predict import pipeline as supervised_predict
from cellweave.pipelines.velocity import pipeline as velocity
from cellweave.pipelines.velocity_predict import pipeline as velocity_predict


def register_pipelines() -> dict[str, Pipeline]:
    prepare = preprocess.create_pipeline()
    integrate = prepare + hvae.create_pipeline()
    return {
        "__default__": integrate + cleanup.after_hvae(),
        "preprocess": prepare,
        "hvae": integrate,
        "cleanup": cleanup.create_pipeline(),
        "supervised": supervised.create_pipeline(),
        "velocity": velocity.create_pipeline(),
        "splice_vae": splice_vae.create_pipeline(),
        "hvae_predict": hvae_predict.create_pipeline(),
        "supervised_predict": supervised_predict.create_pipeline(),
        "velocity_predict": velocity_predict.create_pipeline(),
        "splice_vae_predict": splice_vae_predict.create_pipeline(),
    }
