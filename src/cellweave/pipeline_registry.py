"""The pipelines that ``kedro run --pipeline`` accepts: one for each folder in ``pipelines``."""

from importlib import import_module
from pkgutil import iter_modules

from kedro.pipeline import Pipeline

from cellweave import pipelines
from cellweave.pipelines.cleanup.pipeline import after_hvae


def register_pipelines() -> dict[str, Pipeline]:
    # Kedro's find_pipelines looks only in the project's package, which may be a user's.
    found = {
        folder.name: import_module(f"{pipelines.__name__}.{folder.name}.pipeline").create_pipeline()
        for folder in iter_modules(pipelines.__path__)
        if folder.ispkg
    }
    return {"__default__": found["hvae"] + after_hvae(), **found}
