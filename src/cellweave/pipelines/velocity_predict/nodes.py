"""The nodes of ``velocity_predict``. They import torch and scikit-learn only once they run."""

from typing import Any

import pandas as pd
from anndata import AnnData

import cellweave
from cellweave.methods.velocity.params import QueryParams
from cellweave.pipelines.velocity.nodes import judge_and_report
from cellweave.pipelines.velocity.reading import as_read
from cellweave.shell.datasets.earlier import Reference


def infer_velocity(
    cells: AnnData, reference: Reference, params: QueryParams, seed: int, device: str
) -> AnnData:
    from cellweave.methods.velocity.conclusions import concluded
    from cellweave.methods.velocity.preparation import prepare_like

    model = cellweave.VELOVI.from_checkpoint(reference.checkpoint, device=device)
    recipe, params = (
        reference.checkpoint.metadata["preprocessing"],
        params.model_copy(update=as_read(cells)),
    )
    moments = prepare_like(
        cells,
        model.genes,
        recipe,
        params,
        seed,
        check=False,
        may_spill=True,
        ignore_case=params.ignore_gene_case,
        aliases=model.gene_aliases,
    )
    return concluded(model, moments, params, seed)


def report_velocity(
    cells: AnnData, reference: Reference, source: str | None, seed: int, device: str
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame, str]:
    return judge_and_report("velocity_predict", cells, reference.checkpoint, source, seed, device)
