"""The supervised contrastive encoder and its classifier, on AnnData."""

import logging
from types import EllipsisType
from typing import Any, NamedTuple, NotRequired

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.options import DEFAULT_SEED
from cellweave.data.columns import (
    DEFAULT_LABEL_KEY,
    UNKNOWN,
    UNLABELLED,
    batch_column,
    label_column,
    query_batch_key,
    read_batches,
    read_labels,
)
from cellweave.data.contrasts import contrast_groups
from cellweave.data.counts import find_counts
from cellweave.data.gene_identity import aliases
from cellweave.data.gene_matching import AlignedCounts, align_genes
from cellweave.data.genes import cells_per_gene, counts_of, gene_names
from cellweave.data.large.streamed import columns_of
from cellweave.methods.supervised.calibration import FOR_LOG_ODDS, Calibration, calibrate
from cellweave.methods.supervised.ensemble import attach, for_network, infer_together
from cellweave.methods.supervised.fitting import fit_simclr
from cellweave.methods.supervised.heads import Heads
from cellweave.methods.supervised.inference import embed
from cellweave.methods.supervised.module import SimCLRModule
from cellweave.methods.supervised.params import SimCLRParams, model_preset
from cellweave.methods.supervised.split import hold_out, usable_labels
from cellweave.models.base import Model, Rows
from cellweave.models.record import ModelRecord
from cellweave.training.device import choose_device, device_name, seeded, sharing_cores
from cellweave.training.loop import Outcome
from cellweave.training.minibatches import chosen_rows

logger = logging.getLogger(__name__)

_LEAST_GENES, _LINEAR_GENES = 300, 1000
_CALIBRATION_FRACTION = 0.2


class Prediction(NamedTuple):
    table: pd.DataFrame
    embedding: np.ndarray
    logits: np.ndarray
    new_batches: list[str]
    missing_genes: list[str]
    notes: list[str]
    # Which cells are unknown, or nearly so.
    is_doubtful: np.ndarray


class _Fit(NamedTuple):
    module: SimCLRModule
    # Columns of the counts; and the places among them of those that the network reads.
    genes: np.ndarray
    network_genes: np.ndarray
    outcome: Outcome


class SimCLRRecord(ModelRecord):
    # The types in the order of the logits, and the fields of ``Calibration``.
    classes: list[str]
    calibration: dict[str, float]
    # The places in ``genes`` of those that the network reads. In format 1 it reads all.
    network_genes: NotRequired[list[int]]


class SimCLR(Model[SimCLRParams, SimCLRRecord]):
    """An encoder that draws cells of one label together, and a classifier on its embedding.

    ``options`` are the model options of the ``supervised`` pipeline, with the same defaults; they
    beat ``preset``. The embedding keeps what tells the labels apart, and little else.
    """

    _SETUP = "cellweave_simclr"
    _PARAMS = SimCLRParams
    module: SimCLRModule

    def __init__(
        self,
        adata: AnnData,
        *,
        preset: str | int | None = None,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> None:
        setup = self._setup_of(adata)
        super().__init__(
            adata,
            model_preset(preset) | options,
            seed,
            preprocessing={"repeated_genes": "sum"},
            layer=setup["layer"],
            batch_key=setup.get("batch_key"),
            label_key=setup["label_key"],
            classes=[],
        )

    @staticmethod
    def setup_anndata(
        adata: AnnData,
        label_key: str = DEFAULT_LABEL_KEY,
        batch_key: str | EllipsisType | None = ...,
        layer: str | None = None,
        *,
        check_counts: bool = True,
    ) -> None:
        """Check ``adata``, and note in its ``uns`` where the counts, labels and batches are.

        The counts are in ``layer``, or in X; give all genes, since training chooses its own. A
        label that is missing or ``unknown`` means unlabelled. The batches are in ``batch_key``,
        or else in a column ``batch``; with neither, or with None, there is one.
        """
        counts = find_counts(adata, layer or "X", check=check_counts)
        usable_labels(read_labels(adata.obs, label_key))
        batch_key = batch_column(
            adata.obs, query_batch_key(adata.obs, None) if batch_key is ... else batch_key
        )
        labels = label_column(adata.obs, label_key)
        setup = {"layer": counts.slot, "check": check_counts, "label_key": labels}
        adata.uns[SimCLR._SETUP] = setup | ({"batch_key": batch_key} if batch_key else {})

    @sharing_cores(cpu_count())
    def train(self, *, device: str = "auto", **options: Any) -> None:
        """Fit afresh on every labelled cell, with any of the options changed.

        A trial fit without a fifth of the cells comes first, and calibrates the confidence.
        """
        self._set_training_options(SimCLRParams, options)
        cells, target = self._chosen(None), choose_device(device)
        labels = usable_labels(read_labels(cells.obs, self.record["label_key"]))
        labelled = labels != UNLABELLED
        labels = labels[labelled]
        batches = read_batches(cells.obs, self.record["batch_key"])[labelled]
        found = self._counts(cells)
        genes = gene_names(found.var)
        counts = counts_of(
            found.matrix if labelled.all() else found.matrix[labelled], found.var, genes
        )
        types, classes = np.unique(labels, return_inverse=True)
        names, codes = np.unique(batches, return_inverse=True)
        logger.info(
            "Training on %s: %d cells of %d types.", device_name(target), len(labels), len(types)
        )

        calibration, seconds = FOR_LOG_ODDS if self.params.linear_heads else Calibration(), 0.0
        held = hold_out(labels, batches, _CALIBRATION_FRACTION, self.record["seed"])
        if held.any():
            trial = self._fit(counts[~held], classes[~held], codes[~held], len(names), target)
            known, held_codes = np.unique(codes[held], return_inverse=True)
            known = np.where(np.isin(known, codes[~held]), known, -1)
            present = np.zeros(len(trial.genes), bool)
            held_counts = columns_of(counts[held], trial.genes)
            seen = infer_together(
                trial.module, trial.network_genes, held_counts, held_codes, known, present
            )
            calibration = calibrate(seen.logits, seen.novelty, classes[held], calibration)
            seconds = trial.outcome.seconds
        self.module, chosen, network_genes, outcome = self._fit(
            counts, classes, codes, len(names), target
        )
        summary: dict[str, Any] = vars(outcome) | {
            "seconds": outcome.seconds + seconds,
            "cells": len(labels),
        }
        self.record |= {
            "genes": genes[chosen].tolist(),
            "gene_aliases": aliases(found.var, genes[chosen]),
            "network_genes": network_genes.tolist(),
            "batches": names.tolist(),
            "classes": types.tolist(),
            "calibration": calibration._asdict(),
            "history": summary.pop("history"),
            "training": {"device": device_name(target), **summary},
        }

    @sharing_cores(cpu_count())
    def get_latent_representation(
        self, adata: AnnData | None = None, indices: Rows = None
    ) -> np.ndarray:
        """The projection's output for each cell. Another ``adata`` is aligned by gene name."""
        *_, arrays = self._read(adata)
        # A new batch is adjusted on all its cells, whichever are asked for.
        embedding = embed(self.module, *for_network(self._network_genes, *arrays))
        return embedding[chosen_rows(len(embedding), indices)]

    def predict(self, adata: AnnData | None = None, *, soft: bool = False) -> pd.DataFrame:
        """Each cell's ``label``, ``best_label``, ``confidence``, ``novelty`` and ``alternative``.

        With ``soft``, each trained type's probability, given that the cell is of one of them.
        """
        prediction = self.annotate(adata)
        if not soft:
            return prediction.table
        probabilities = self._calibration.probabilities(prediction.logits)
        return pd.DataFrame(probabilities, prediction.table.index, self.classes)

    @sharing_cores(cpu_count())
    def annotate(
        self, adata: AnnData | None = None, *, ignore_gene_case: bool = False
    ) -> Prediction:
        """Labels, embedding and logits at once, with what was done about genes and batches."""
        counts, names, arrays = self._read(adata, ignore_case=ignore_gene_case)
        result = infer_together(self.module, self._network_genes, *arrays)

        types = self.classes.to_numpy(dtype=str)
        best, second = types[result.logits.argmax(1)], self._calibration.runners_up(result.logits)
        columns = {
            "label": np.where(result.novelty > self._calibration.threshold, UNKNOWN, best),
            "best_label": best,
            "confidence": self._calibration.confidence(result.logits, result.novelty),
            "novelty": result.novelty,
            "alternative": np.where(second < 0, "", types[second]),
        }
        new = names[result.adjusted].tolist()
        notes = [counts.note, *([f"Fitted as new batches: {listing(new)}."] if new else [])]
        table = pd.DataFrame(columns, self._chosen(adata).obs_names.rename("cell"))
        return Prediction(
            table,
            result.embedding,
            result.logits,
            new,
            counts.missing.tolist(),
            notes,
            self._calibration.is_doubtful(result.novelty),
        )

    @property
    def classes(self) -> pd.Index:
        """The trained types, in the order of the logits."""
        return pd.Index(self.record["classes"])

    @property
    def _calibration(self) -> Calibration:
        return Calibration(**self.record["calibration"])

    @property
    def _network_genes(self) -> np.ndarray:
        return np.array(self.record.get("network_genes", range(len(self.genes))), int)

    def _read(
        self, adata: AnnData | None, *, ignore_case: bool = False
    ) -> tuple[AlignedCounts, np.ndarray, tuple[Any, ...]]:
        """The counts, the batches' names, and the arrays that inference takes."""
        self._require_training()
        cells = self._chosen(adata)
        counts = align_genes(
            self._counts(cells), self.genes, self.gene_aliases, ignore_case=ignore_case
        )
        batches = read_batches(cells.obs, self._query_batch_key(cells))
        names, codes = np.unique(batches, return_inverse=True)
        known, missing = self.batches.get_indexer(names), self.genes.isin(counts.missing)
        return counts, names, (counts.matrix, codes, known, missing)

    def _new_module(self) -> SimCLRModule:
        module = self._module_for(len(self._network_genes), len(self.classes), len(self.batches))
        if self.params.linear_heads:
            attach(module, Heads.empty(len(self.genes), len(self.classes)))
        return module

    def _module_for(self, n_genes: int, n_classes: int, n_batches: int) -> SimCLRModule:
        with seeded(self.record["seed"], torch.device("cpu")):
            return SimCLRModule(n_genes, n_classes, n_batches, self.params).eval()

    def _fit(
        self,
        counts: sparse.csr_matrix,
        classes: np.ndarray,
        batches: np.ndarray,
        n_batches: int,
        device: torch.device,
    ) -> _Fit:
        params, seed = self.params, self.record["seed"]
        ranked = _ranked_genes(counts, classes, params.genes_per_type)
        wanted = max(_LEAST_GENES, (params.genes_per_type or len(ranked)) * (classes.max() + 1))
        genes = np.sort(ranked[: max(wanted, _LINEAR_GENES * params.linear_heads)])
        chosen, own = columns_of(counts, genes), np.flatnonzero(np.isin(genes, ranked[:wanted]))
        module = self._module_for(len(own), classes.max() + 1, n_batches).to(device)
        outcome = fit_simclr(module, columns_of(chosen, own), classes, batches, seed)
        if params.linear_heads:
            attach(module, Heads.fit(chosen, classes, seed))
        return _Fit(module, genes, own, outcome)


def _ranked_genes(counts: sparse.csr_matrix, classes: np.ndarray, each: int | None) -> np.ndarray:
    """The detected genes' columns. With ``each``, the classes' markers lead, in turns."""
    detected = np.flatnonzero(cells_per_gene(counts))
    if len(detected) < 2:
        raise InputError(f"The labelled cells hold counts of only {len(detected)} gene(s).")
    if each is None:
        return detected
    scores = contrast_groups(counts, classes).scores[:, detected]
    best_rank = (-scores).argsort(1).argsort(1).min(0)
    return detected[np.lexsort((-scores.max(0), best_rank))]
