"""Clustering a part of the cells again, on an embedding of its own variable genes."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.columns import in_natural_order
from cellweave.data.counts import gene_columns
from cellweave.data.record import Arrays, CellRecord, assemble, record_of
from cellweave.graph.neighbours import find_neighbours
from cellweave.methods.cleanup.cleaning import clean
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.cleanup.splitting import LEAST_SPLIT
from cellweave.methods.hvae.params import HVAEParams
from cellweave.methods.preprocess.genes import select_genes
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.pipelines.hvae.nodes import embed_cells, train_model

logger = logging.getLogger(__name__)


def subclustered(
    cleaned: Arrays,
    cells: AnnData,
    names: np.ndarray,
    params: CleanupParams,
    seed: int,
    device: str,
) -> Arrays:
    """Cluster 3 becomes 3_0, 3_1 and so on, which no spreadsheet takes for a number or a date."""
    chosen = _chosen(str(params.subcluster), [cleaned["clusters"], names, cleaned["labels"]])
    if (sound := chosen & cleaned["kept"]).sum() < LEAST_SPLIT:
        raise InputError(f"cleanup.subcluster needs {LEAST_SPLIT} kept cells, not {sound.sum()}.")
    batches = cleaned["batches"][sound]
    record: CellRecord = {"batch_key": "batch", "batches_known": True}
    obs = pd.DataFrame({"batch": batches}, cells.obs_names[sound])
    if key := record_of(cells).get("condition_key"):
        obs["condition"], record["condition_key"] = cells.obs[key].to_numpy()[sound], "condition"
    part = assemble(cells.X[sound], obs, cells.var, {}, record)
    part = select_genes(part, None, PreprocessParams(min_cells=1))[0]
    checkpoint = train_model(part, HVAEParams(), seed, device)[0]
    embedding = embed_cells(part, checkpoint, device)[0]["embedding"]
    again = clean(embedding, params, seed, counts=gene_columns(part.X, part.var), batches=batches)
    logger.info("%s has %d part(s).", params.subcluster, n_parts := len(set(again.clusters)))
    if n_parts == 1:
        return cleaned

    # A dropped cell follows the nearest kept one.
    points = cleaned["embedding"]
    leader = find_neighbours(points[sound], 1, points[chosen]).indices[:, 0]
    leader[sound[chosen]] = np.arange(sound.sum())
    result, stem = dict(cleaned), pd.Series(cleaned["clusters"][sound]).mode()[0]
    for key in cleaned.keys() & {"clusters", "fine_clusters"}:
        column = cleaned[key].astype(object)
        column[chosen] = f"{stem}_" + getattr(again, key)[leader]
        result[key] = column.astype(str)
    if "supported" in cleaned:
        result["supported"] = cleaned["supported"].copy()
        result["supported"][chosen] = np.asarray(again.supported)[leader]
    return result


def _chosen(wanted: str, columns: list[np.ndarray]) -> np.ndarray:
    """By the first column that has it, in any letter case."""
    for column in columns:
        if (chosen := np.strings.lower(column) == wanted.lower()).any():
            return chosen
    known = [name for column in columns for name in in_natural_order(column) if name]
    raise InputError(f"There is no cluster or type {wanted!r}. Choose {listing(known, 80)}.")
