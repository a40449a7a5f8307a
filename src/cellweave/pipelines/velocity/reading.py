"""The node that checks a file's cells for velocity, and chooses the space that smooths them."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import DEFAULT_BATCH_KEY, column_keys, find_column
from cellweave.data.count_checks import cell_totals
from cellweave.data.counts import as_matrix
from cellweave.data.large.stored import set_aside
from cellweave.data.markers import MarkerPanel
from cellweave.data.record import (
    Arrays,
    CellRecord,
    assemble,
    batches_of,
    labels_of,
    notes_of,
    record_of,
    subset,
)
from cellweave.methods.hvae.params import HVAEParams
from cellweave.methods.preprocess.cells import collect_cells, filter_down_to
from cellweave.methods.preprocess.genes import select_genes
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.methods.velocity.layers import MIN_CELLS, adds_ambiguous, find_layers, values_of
from cellweave.methods.velocity.params import VELOVIParams
from cellweave.pipelines.hvae import nodes as hvae
from cellweave.pipelines.preprocess.nodes import note_dropped

logger = logging.getLogger(__name__)

# More need the memory for their neighbours.
_MOST_HELD_CELLS = 100_000


def read_layers(
    adata: AnnData,
    stored: Arrays | None,
    panel: MarkerPanel,
    batch_key: str | None,
    label_key: str | None,
    filters: PreprocessParams,
    params: Any,  # either pipeline's options; Kedro allows a group only one class
    seed: int,
    device: str,
) -> tuple[AnnData, pd.DataFrame]:
    """The cells that pass the filters, with only the layers that are needed, under plain names.

    Their record names the entry of ``obsm`` to smooth them in, if there is one.
    """
    from cellweave.methods.velocity.guidance import stages_of
    from cellweave.methods.velocity.results import map_key
    from cellweave.methods.velocity.transitions import known_transitions

    is_unasked, batch_key = batch_key is None, batch_key or "none"
    names = find_layers(adata, params, check=filters.check_counts, afresh=batch_key != "none")
    has_moments = "Ms" in names
    if has_moments:
        record: CellRecord = {
            "notes": notes_of(adata),
            **column_keys(adata.obs, batch_key, label_key),
        }
        cells = assemble(adata.layers["Ms"], adata.obs, adata.var, dict(adata.obsm), record)
        dropped = pd.DataFrame(columns=["cell", "batch", "reason"])
    else:
        checked = filters.model_copy(update={"check_counts": False})
        cells = collect_cells(adata, names["spliced"], batch_key, label_key, checked)
        cells, dropped = filter_down_to(cells, filters, MIN_CELLS)
    cells, dropped = _with_layers(
        cells, dropped, {r: values_of(adata, n) for r, n in names.items()}
    )

    map_key(cells, params.basis)  # a wrong name stops the run before any training
    stored_pairs = adata.uns.get("transitions")
    cells.uns["transitions"] = known_transitions(params.transitions, stored_pairs, labels_of(cells))
    if isinstance(params, VELOVIParams):
        stages_of(cells.obs, record_of(cells).get("label_key"), params)
    embedding, notes = params.embedding, []
    if embedding is not None and embedding not in cells.obsm and stored is not None:
        cells.obsm[embedding] = _rows_of(stored, cells.obs_names)
    if embedding is None and len(np.unique(batches_of(cells))) > 1:
        if has_moments:
            notes = ["The file has no counts to smooth afresh, so its batches are not corrected."]
        else:
            embedding = "X_batch_free"
            cells.obsm[embedding] = _batch_free(cells, panel, filters, seed, device)
    elif embedding is None and is_unasked and _has_batches(cells.obs):
        notes = ["The cells' batches are not corrected. To correct them, set batch_key."]
    for note in notes:
        logger.warning("%s", note)
    if embedding is not None:
        notes = [f"Neighbours come from obsm[{embedding!r}]."]
        record_of(cells)["embedding"] = embedding
    if adds_ambiguous(adata, names.get("spliced", "")):
        notes.append("The spliced counts are the layers 'mature' and 'ambiguous' together.")
    note_dropped(cells, dropped)
    record_of(cells)["notes"] = [*notes_of(cells), *notes]
    return cells, dropped


def as_read(cells: AnnData) -> dict[str, str | None]:
    """The options that describe cells which ``read_layers`` has returned."""
    embedding = record_of(cells).get("embedding")
    return {"spliced_layer": None, "unspliced_layer": None, "embedding": embedding}


def _with_layers(
    cells: AnnData, dropped: pd.DataFrame, layers: dict[str, Any]
) -> tuple[AnnData, pd.DataFrame]:
    """Cells without unspliced counts go too: they would seem to be turning every gene off."""
    rows = np.delete(np.arange(cells.n_obs + len(dropped)), dropped.index.to_numpy(int))
    if cells.n_obs > _MOST_HELD_CELLS:
        layers = {role: set_aside(layer) for role, layer in layers.items()}
    empty = cell_totals(as_matrix(layers.get("unspliced", layers.get("Mu"))))[rows] == 0
    table = pd.DataFrame({"cell": cells.obs_names, "batch": batches_of(cells)}, rows)
    more = table[empty].assign(reason="no unspliced counts")
    cells, dropped = subset(cells, ~empty), pd.concat([dropped, more]).sort_index()
    kept = np.isin(np.arange(cells.n_obs + len(dropped)), rows[~empty])
    for role, layer in layers.items():
        cells.layers[role] = as_matrix(layer)[kept] if len(dropped) else layer
    if "Ms" not in layers:
        cells.X = as_matrix(cells.layers["spliced"])
    return cells, dropped


def _has_batches(obs: pd.DataFrame) -> bool:
    key = find_column(obs, DEFAULT_BATCH_KEY)
    return key is not None and obs[key].nunique() > 1


def _batch_free(
    cells: AnnData, panel: MarkerPanel, filters: PreprocessParams, seed: int, device: str
) -> np.ndarray:
    cells = select_genes(cells, panel, filters)[0]
    checkpoint = hvae.train_model(cells, HVAEParams(), seed, device)[0]
    return hvae.embed_cells(cells, checkpoint, device)[0]["embedding"]


def _rows_of(stored: Arrays, names: pd.Index) -> np.ndarray:
    embedded = pd.Index(stored["obs_names"])
    if embedded.equals(names):
        return stored["embedding"]
    if not embedded.is_unique or len(names.difference(embedded)):
        raise InputError(
            "The hvae embedding in output cannot be matched to these cells: names are repeated, or "
            f"it lacks some ({listing(names.difference(embedded), 3)}). Use the same cell filters, "
            "or set batch_key in place of embedding."
        )
    return stored["embedding"][embedded.get_indexer(names)]
