"""The nodes of ``hvae_predict``. They import torch and scikit-learn only once they run."""

from typing import Any

import numpy as np
from anndata import AnnData

import cellweave
from cellweave.data.record import embedding_arrays, with_results
from cellweave.methods.hvae.params import MappingParams
from cellweave.pipelines.hvae.nodes import EMBEDDING
from cellweave.report.page import render_page
from cellweave.shell.datasets.earlier import Reference


def map_cells(
    cells: AnnData, reference: Reference, params: MappingParams, seed: int, device: str
) -> tuple[Any, dict[str, np.ndarray], AnnData]:
    model = cellweave.HVAE.from_checkpoint(reference.checkpoint, device=device)
    mapped = model.map_query(
        model.setup_preprocessed(cells),
        reference_embedding=(reference.embedding or {}).get("embedding"),
        reference_conditions=(reference.embedding or {}).get("conditions"),
        seed=seed,
        **params.model_dump(),
    )
    arrays = embedding_arrays(cells, mapped.embedding)
    return mapped, arrays, with_results(cells, {}, {EMBEDDING: mapped.embedding})


def report_mapping(
    cells: AnnData, mapped: Any, reference: Reference, source: str | None, seed: int
) -> tuple[dict[str, Any], str]:
    from cellweave.methods.hvae import query_report as report

    summary = report.summarise(cells, mapped, reference.embedding, seed)
    verdict = report.judge(summary)
    sections = report.sections(cells, mapped, reference.embedding, summary, seed)
    page = render_page("hvae_predict", source, verdict, sections)
    return {**verdict.metrics(), **summary}, page
