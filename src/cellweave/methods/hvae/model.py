"""The HVAE on AnnData."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NotRequired

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.core.options import DEFAULT_SEED
from cellweave.data.columns import DEFAULT_BATCH_KEY, as_integers, batch_column
from cellweave.data.counts import find_counts
from cellweave.data.gene_identity import aliases, positions_of
from cellweave.data.gene_matching import align_genes
from cellweave.data.genes import cells_per_gene, counts_of, gene_names
from cellweave.data.markers import MarkerPanel, match_markers
from cellweave.io.markers import read_markers
from cellweave.methods.hvae.design import StudyDesign, conditions_of, cut_batches, design_of
from cellweave.methods.hvae.fitting import fit_hvae
from cellweave.methods.hvae.module import CHUNK_CELLS, HVAEModule
from cellweave.methods.hvae.objective import HVAEObjective
from cellweave.methods.hvae.params import HVAEParams, MappingParams, TrainingParams, preset_values
from cellweave.methods.hvae.query import MappedQuery, embed_by_condition, embed_query
from cellweave.methods.hvae.sharing import MMDWeights, Sharing
from cellweave.models.base import Rows
from cellweave.models.record import ModelRecord
from cellweave.models.variational import VariationalModel
from cellweave.training.device import choose_device, sharing_cores
from cellweave.training.minibatches import chosen_rows, chunks
from cellweave.training.objective import Terms

logger = logging.getLogger(__name__)

_REGRESSED_CELLS = 20_000
_COVARIATES = "categorical_covariate_keys", "continuous_covariate_keys"


class HVAERecord(ModelRecord):
    markers: list[str]
    design: NotRequired[StudyDesign]


class HVAE(VariationalModel[HVAEParams, HVAERecord]):
    """A hierarchical VAE that embeds single-cell counts without their batch effects.

    ``options`` are those of the ``hvae`` pipeline, with the same defaults; they beat ``preset``.
    Only what the batches' shared cell states show is corrected. A treatment that coincides with
    the batches looks the same, and is removed with them unless it is the ``condition_key``.
    """

    _SETUP = "cellweave_hvae"
    _PARAMS = HVAEParams
    module: HVAEModule

    def __init__(
        self,
        adata: AnnData,
        *,
        preset: str | int | None = None,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> None:
        setup = self._setup_of(adata)
        genes = gene_names(var := find_counts(adata, setup["layer"], check=False).var)
        covariates = {key: list(setup[key]) for key in _COVARIATES if key in setup}
        super().__init__(
            adata,
            preset_values(preset) | covariates | options,
            seed,
            preprocessing={"input": "log1p of counts per input_depth", "repeated_genes": "sum"},
            layer=setup["layer"],
            batch_key=setup.get("batch_key"),
            genes=genes.tolist(),
            gene_aliases=aliases(var, genes),
            markers=genes.intersection(list(setup["markers"]), sort=False).tolist(),
        )
        keys = setup.get("batch_key"), setup.get("condition_key")
        if design := design_of(adata.obs, *keys, self.params):
            self.record["design"] = design
        self.record["batches"] = np.unique(cut_batches(adata.obs, keys[0], design)).tolist()
        self._build_module()

    @staticmethod
    def setup_anndata(
        adata: AnnData,
        batch_key: str | None = DEFAULT_BATCH_KEY,
        layer: str | None = None,
        markers: str | Path | Sequence[str] | None = None,
        *,
        condition_key: str | None = None,
        categorical_covariate_keys: Sequence[str] = (),
        continuous_covariate_keys: Sequence[str] = (),
        ignore_marker_case: bool = False,
        check_counts: bool = True,
    ) -> None:
        """Check ``adata``, and note in its ``uns`` where the counts and batches are.

        All its genes are modelled. The counts are in ``layer``, or in X. ``batch_key=None`` means
        one batch. ``markers`` is a file or a list of symbols or ids: the default panel if None,
        and no marker head if empty. ``check_counts=False`` accepts values that look transformed.
        The covariates are removed like batches; differences between conditions are kept.
        """
        counts = find_counts(adata, layer or "X", check=check_counts)
        batch_key = batch_column(adata.obs, batch_key)
        if markers is None or isinstance(markers, str | Path):
            panel = read_markers(None if markers is None else Path(markers))
        else:
            panel = MarkerPanel(tuple(markers))
        setup: dict[str, Any] = {"layer": counts.slot, "check": check_counts, "markers": []}
        if panel.names:
            detected = counts.var[cells_per_gene(counts.matrix) > 0]
            match = match_markers(panel, detected, ignore_case=ignore_marker_case)
            setup["markers"] = match.genes
            if not match.complete:
                logger.warning("%s", match.note)
        keys = {
            "batch_key": batch_key,
            "condition_key": batch_column(adata.obs, condition_key, "condition_key"),
            _COVARIATES[0]: np.ravel(categorical_covariate_keys or []).tolist(),
            _COVARIATES[1]: np.ravel(continuous_covariate_keys or []).tolist(),
        }
        adata.uns[HVAE._SETUP] = setup | {name: key for name, key in keys.items() if key}

    @sharing_cores(cpu_count())
    def train(self, *, device: str = "auto", **options: Any) -> None:
        """Fit the model. ``options`` are training options, such as ``epochs``.

        After divergence or Ctrl-C, the model holds the last weights that were good.
        """
        self._set_training_options(TrainingParams, options)
        counts, batches = self._read(None)
        target = choose_device(device)
        mmd_weights = self._align(counts, batches)
        if not self.is_trained:
            self.module.start_from_data(counts, batches)
        markers = self.genes.get_indexer(self.record["markers"])
        seed = self.record["seed"]
        self._fit_on(
            target,
            len(batches),
            lambda: fit_hvae(self.module, counts, batches, markers, self.params, seed, mmd_weights),
        )

    @sharing_cores(cpu_count())
    def get_latent_representation(
        self, adata: AnnData | None = None, indices: Rows = None
    ) -> np.ndarray:
        """Each cell's posterior mean. Another ``adata`` is aligned by gene and batch name."""
        self._require_training()
        counts, batches = self._read(adata)
        if indices is not None:
            counts, batches = counts[rows := chosen_rows(len(batches), indices)], batches[rows]
        return self.module.posterior(counts, batches).mean.numpy()

    @sharing_cores(cpu_count())
    def map_query(
        self,
        adata: AnnData,
        *,
        reference_embedding: np.ndarray | None = None,
        reference_conditions: np.ndarray | None = None,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> MappedQuery:
        """Embed new cells, from new batches too. The model does not change.

        New batches are drawn towards ``reference_embedding``, by default that of the model's own
        cells if it has any; with conditions, only to those of their own ``reference_conditions``.
        ``options`` are those of the ``hvae_predict`` pipeline.
        """
        self._require_training()
        params, design = MappingParams.parse(options), self.record.get("design")
        counts = align_genes(
            self._counts(adata), self.genes, self.gene_aliases, ignore_case=params.ignore_gene_case
        )
        if reference_embedding is None and self.adata is not None and self.adata is not adata:
            reference_embedding = self.get_latent_representation()
            reference_conditions = conditions_of(self.adata.obs, design)
        anchors = None if reference_embedding is None else np.asarray(reference_embedding)
        if anchors is not None and (
            anchors.shape[1:] != (self.params.latent_dim,) or not np.isfinite(anchors).all()
        ):
            raise InputError("The reference's embedding is not one that this model made.")
        batches = cut_batches(adata.obs, self._query_batch_key(adata), design)
        embed = partial(
            embed_query,
            self.module,
            genes=self.genes,
            known=self.batches,
            markers=self.genes.get_indexer(self.record["markers"]),
            steps=params.max_steps,
            seed=seed,
        )
        if not (design and design["condition_key"]):
            return embed(counts, batches, anchors=anchors)
        if anchors is None or np.asarray(reference_conditions).shape != (len(anchors),):
            raise InputError(
                "This model keeps conditions, so it needs its reference's embedding and each of "
                "those cells' condition. Give its output folder, or load it with its cells."
            )
        conditions = conditions_of(adata.obs, design), np.asarray(reference_conditions, str)
        return embed_by_condition(embed, counts, batches, anchors, *conditions)

    @torch.no_grad()
    def get_normalized_expression(
        self,
        adata: AnnData | None = None,
        *,
        transform_batch: str | None = None,
        gene_list: Sequence[str] | None = None,
        library_size: float = 1e4,
    ) -> pd.DataFrame:
        """Denoised, batch-corrected expression, scaled to ``library_size`` over the model's genes.

        Every cell is decoded in the same batch: ``transform_batch``, or the average one.
        ``gene_list`` may name any gene of these cells: one that the model lacks is regressed on it.
        """
        genes = self.genes if gene_list is None else pd.Index(np.atleast_1d(gene_list))
        n_bytes = 4 * self._chosen(adata).n_obs * len(genes)
        require_memory(n_bytes, "The table of expression", "Give fewer cells or a gene_list")
        columns = positions_of(genes, pd.DataFrame(self.gene_aliases, self.genes))
        latent = torch.from_numpy(self.get_latent_representation(adata)).to(self.device)
        blend = self.module.batch_shares
        if transform_batch is not None:
            code = _positions(self.batches, as_integers([str(transform_batch)]), "batch")
            blend = self.module.design(torch.from_numpy(code).to(latent.device))
        if (is_other := columns < 0).any():
            by_state, by_batch = self._other_genes(genes[is_other], adata)
        expression = np.empty((len(latent), len(genes)), np.float32)
        for cells in chunks(np.arange(len(latent)), CHUNK_CELLS):
            design = blend.expand(len(cells), -1)
            shares = self.module.decode(latent[cells], design).log_profile.exp_().cpu().numpy()
            shares = shares if gene_list is None else shares[:, columns]
            if is_other.any():
                hidden = self.module.hidden(latent[cells], design).cpu().numpy()
                shares[:, is_other] = np.exp(hidden @ by_state + design.cpu().numpy() @ by_batch)
            expression[cells] = library_size * shares
        return pd.DataFrame(expression, self._chosen(adata).obs_names, genes, copy=False)

    def _other_genes(self, genes: pd.Index, adata: AnnData | None) -> tuple[np.ndarray, np.ndarray]:
        """Weights for genes beyond the model's, fitted on a sample of the cells."""
        from cellweave.methods.hvae.other_genes import regressions

        found, (counts, batches) = self._counts(self._chosen(adata)), self._read(adata)
        places = positions_of(genes, found.var)
        if (places < 0).any():
            raise InputError(
                f"Neither the model nor these cells have the gene {listing(genes[places < 0])}. "
                "Give the cells with all their genes."
            )
        rows = np.arange(0, len(batches), -(-len(batches) // _REGRESSED_CELLS))
        latent = self.module.posterior(counts[rows], batches[rows]).mean.to(self.device)
        design = self.module.design(torch.from_numpy(batches[rows]).to(self.device))
        names, numbers = np.unique(found.var.index[places], return_inverse=True)
        return regressions(
            counts_of(found.matrix[rows], found.var, names.tolist())[:, numbers],
            counts[rows].sum(1).A1,
            self.module.hidden(latent, design).cpu().numpy(),
            design.cpu().numpy(),
        )

    def _loss_on(self, adata: AnnData | None) -> Callable[[np.ndarray], Terms]:
        objective = HVAEObjective(self.module, *self._read(adata), np.empty(0), self.params)
        return lambda rows: objective.staged(lambda step: (1, 1))(rows, 0)

    def _align(self, counts: sparse.csr_matrix, batches: np.ndarray) -> MMDWeights | None:
        """Set the batch effects from the states that batches share, and say which those are."""
        present, codes = np.unique(batches, return_inverse=True)
        if self.params.alignment == "assumed" or len(present) == 1:
            return None
        conditions = conditions_of(self._chosen(None).obs, self.record.get("design"))
        sharing = Sharing(counts.__getitem__, codes, self.record["seed"], conditions)
        if (effects := self.module.batch_effects) is not None:
            effects[present] = torch.from_numpy(sharing.effects).to(effects.device)
        return sharing.mmd_weights() if sharing.joins else None

    def _new_module(self) -> HVAEModule:
        sizes = len(self.genes), len(self.batches), len(self.record["markers"])
        return HVAEModule(*sizes, self.params)

    def _read(self, adata: AnnData | None) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Counts in the model's gene order, and batches as the model's codes."""
        cells = self._chosen(adata)
        counts = align_genes(self._counts(cells), self.genes, self.gene_aliases).matrix
        batches = cut_batches(cells.obs, self.record["batch_key"], self.record.get("design"))
        return counts, _positions(self.batches, batches, "batch", " Use map_query for new ones.")


def _positions(known: pd.Index, names: Any, kind: str, cure: str = "") -> np.ndarray:
    positions = known.get_indexer(names).astype(np.int64)
    if (positions < 0).any():
        unknown = pd.unique(np.asarray(names)[positions < 0])
        raise InputError(
            f"The model was not trained on {kind} {listing(unknown)}. It knows {listing(known)}."
            + cure
        )
    return positions
