"""EDDISPLICE on AnnData, with the method names and results of SpliceVI's class."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from torch import Tensor

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.core.options import DEFAULT_SEED
from cellweave.data.columns import batch_column, read_batches
from cellweave.data.genes import require_unique
from cellweave.data.junctions.layers import EVENT, junction_counts
from cellweave.methods.splicing.alignment import batch_shifts
from cellweave.methods.splicing.covariates import describe_covariates, encode_covariates
from cellweave.methods.splicing.fitting import (
    fit_eddisplice,
    rescale_decoder,
    split_cells,
    start_from_data,
)
from cellweave.methods.splicing.module import SplicingModule
from cellweave.methods.splicing.objective import loss_terms
from cellweave.methods.splicing.pairs import Pairs
from cellweave.methods.splicing.params import EDDISPLICEParams, TrainingParams, preset_values
from cellweave.methods.splicing.posterior import Posterior
from cellweave.methods.splicing.reads import Reads
from cellweave.models.base import Rows
from cellweave.models.record import ModelRecord
from cellweave.models.variational import VariationalModel
from cellweave.training.device import choose_device, sharing_cores
from cellweave.training.minibatches import chosen_rows, sample_of_each
from cellweave.training.objective import Terms
from cellweave.training.peer_arguments import by_name, training_arguments

logger = logging.getLogger(__name__)

_MODEL_ORDER = list(EDDISPLICEParams.model_fields)[len(TrainingParams.model_fields) :]
_TRAINING_ORDER = """max_epochs lr accelerator devices train_size validation_size shuffle_set_split
batch_size weight_decay eps early_stopping save_best check_val_every_n_epoch n_steps_kl_warmup
n_epochs_kl_warmup reduce_lr_on_plateau lr_factor lr_patience lr_threshold lr_min
datasplitter_kwargs plan_kwargs""".split()
_DECODED_VALUES = 4_000_000
_ALIGNED_CELLS = 6000


class EDDISPLICERecord(ModelRecord):
    """Its ``genes`` are junctions. The weights are in the order of their events."""

    layers: dict[str, str]
    # Each junction's event, by its place among the names.
    events: list[int]
    event_names: list[str]
    # Each covariate's categories, or its mean and spread.
    covariates: dict[str, Any]


class EDDISPLICE(VariationalModel[EDDISPLICEParams, EDDISPLICERecord]):
    """A VAE of junction usage, which looks only at the events that each cell has reads of.

    ``options`` are the model options of the ``splice_vae`` pipeline, with the same defaults; they
    beat ``preset``. Without ``adata``, give it to ``train``. ``genes`` holds the junctions' names.
    """

    _SETUP = "cellweave_eddisplice"
    _PARAMS = EDDISPLICEParams
    module: SplicingModule

    def __init__(
        self,
        adata: AnnData | None = None,
        *in_order: Any,
        preset: str | None = None,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> None:
        options = by_name(_MODEL_ORDER, in_order, options)
        preset_own = {
            k: v for k, v in preset_values(preset).items() if k in self._PARAMS.model_fields
        }
        super().__init__(adata, preset_own | options, seed)
        if adata is not None:
            self._build()

    @staticmethod
    def setup_anndata(
        adata: AnnData,
        junc_ratio_layer: str | None = None,
        junc_counts_layer: str | None = None,
        cluster_counts_layer: str | None = None,
        psi_mask_layer: str | None = None,
        batch_key: str | None = None,
        size_factor_key: str | None = None,
        categorical_covariate_keys: Sequence[str] | None = None,
        continuous_covariate_keys: Sequence[str] | None = None,
    ) -> None:
        """Check ``adata``, and note in its ``uns`` where things are. Junction counts are enough.

        As in the original, ``size_factor_key`` is checked and has no use.
        """
        layers = {
            "counts_layer": junc_counts_layer,
            "totals_layer": cluster_counts_layer,
            "ratio_layer": junc_ratio_layer,
            "mask_layer": psi_mask_layer,
        }
        layers = {role: name for role, name in layers.items() if name is not None}
        if not junction_counts(adata, **layers).nnz:
            raise InputError("No cell has a read of any junction.")
        if adata.var[EVENT].is_unique:
            raise InputError(f"Every {EVENT} has one junction, whose PSI is always 1.")
        require_unique(adata.var_names, "junctions")
        batch_key = batch_column(adata.obs, batch_key)
        batches = [batch_key] if batch_key else []
        categorical = list(dict.fromkeys([*batches, *_names(categorical_covariate_keys)]))
        continuous = _names(continuous_covariate_keys)
        describe_covariates(adata.obs, categorical, [*continuous, *filter(None, [size_factor_key])])
        setup = {"layers": layers, "categorical": categorical, "continuous": continuous}
        adata.uns[EDDISPLICE._SETUP] = setup | ({"batch_key": batch_key} if batches else {})

    @sharing_cores(cpu_count())
    def train(self, *in_order: Any, adata: AnnData | None = None, **options: Any) -> None:
        """Fit the model. Give ``device`` and training options, which have the original's names.

        After divergence or Ctrl-C, the model holds the last weights that were good.
        """
        device, split, options = training_arguments(_TRAINING_ORDER, in_order, options)
        given = TrainingParams.parse(options).model_dump(exclude_unset=True)
        if "max_steps" in given:
            given.setdefault("max_epochs", None)
        watches = given.get("early_stopping") or given.get("save_best")
        if watches and self.params.train_size is None and "validation_size" not in given:
            given.setdefault("train_size", 0.9)
        self._set_training_options(TrainingParams, given)
        self.adata = self._chosen(adata)
        if not self.record["genes"]:
            self._build()
        params, seed, target = self.params, self.record["seed"], choose_device(device)
        whole, share = self._reads(None), params.reserved_share
        reads, reserved = replace(whole, window=(share, 1)), replace(whole, window=(0, share))
        split = split or split_cells(len(reads), params, np.random.default_rng(seed))
        if not self.is_trained:
            start_from_data(reads, split[0], seed)
        self._fit_on(target, len(reads), lambda: fit_eddisplice(reads, split, params, seed))
        if share:
            scale = rescale_decoder(reads, reserved, split[0])
            self.record["training"] = self.training_summary | {"decoder_scale": scale}
        if (
            params.align_batches
            and len(self.batches) > 1
            and params.latent_distribution == "normal"
        ):
            self._align_batches(whole)

    @sharing_cores(cpu_count())
    @torch.no_grad()
    def get_latent_representation(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        give_mean: bool = True,
        batch_size: int | None = None,
    ) -> np.ndarray:
        """Each cell's posterior mean, or one draw. All cells without reads share one position."""
        self._require_training()
        reads = self._reads(adata)
        chunks = reads.in_chunks(chosen_rows(len(reads), indices), batch_size or 1024)
        module, place = self.module, self._posterior.mean if give_mean else self._posterior.draw
        parts = [place(module.encode(*chunk)) - module.shift(chunk[1]) for chunk in chunks]
        return torch.cat(parts).cpu().numpy()

    def get_normalized_splicing(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        use_z_mean: bool = True,
        n_samples: int = 1,
        batch_size: int | None = None,
        return_numpy: bool = False,
        silent: bool = True,
    ) -> pd.DataFrame | np.ndarray:
        """Cells by the model's junctions: PSI under the likelihood in use, observed or not.

        Without ``use_z_mean``, it is the mean over ``n_samples`` posterior draws.
        """
        if n_samples < 1:
            raise InputError(f"n_samples must be 1 or more, not {n_samples}.")
        table, done = self._empty_table(adata, indices), 0
        for decoded, _ in self._decoded(adata, indices, batch_size, 0 if use_z_mean else n_samples):
            table[done : (done := done + len(decoded))] = self._in_data_order(decoded)
            if not silent:  # printed, since a script shows no log unless it sets one up
                print(f"Decoded {done:,} cells.")
        return table if return_numpy else self._named(table, adata, indices)

    def get_posterior_splicing(
        self, adata: AnnData | None = None, indices: Rows = None
    ) -> pd.DataFrame:
        """Decoded PSI p blended with the cell's own reads: (c·p + k) / (c + n)."""
        table, done = self._empty_table(adata, indices), 0
        for decoded, pairs in self._decoded(adata, indices):
            blended = self._in_data_order(self._posterior.blend(decoded, pairs))
            table[done : (done := done + len(blended))] = blended
        return self._named(table, adata, indices)

    def iter_psi(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        batch_size: int | None = None,
        n_draws: int = 0,
        at: np.ndarray | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Decoded and posterior PSI, a few cells at a time, for data too large to hold them.

        ``at`` puts every cell at that latent position, with its own covariates.
        """
        for decoded, pairs in self._decoded(adata, indices, batch_size, n_draws, at):
            blended = self._posterior.blend(decoded.clone(), pairs)
            yield self._in_data_order(decoded), self._in_data_order(blended)

    def _align_batches(self, reads: Reads) -> None:
        shifts, seed = self.module.shifts.zero_(), self.record["seed"]
        # The batch is the first covariate.
        rows = sample_of_each(reads.categories[:, 0], _ALIGNED_CELLS, np.random.default_rng(seed))
        points = self.get_latent_representation(None, rows)
        shifts += torch.from_numpy(
            batch_shifts(points, reads.categories[rows, 0], len(shifts), seed)
        ).to(shifts.device)

    def _decoded(
        self,
        adata: AnnData | None,
        indices: Rows,
        batch_size: int | None = None,
        n_draws: int = 0,
        at: np.ndarray | None = None,
    ) -> Iterator[tuple[Tensor, Pairs]]:
        self._require_training()
        reads, size = self._reads(adata), batch_size or _DECODED_VALUES // len(self.genes) + 1
        for pairs, covariates in reads.in_chunks(chosen_rows(len(reads), indices), size):
            yield self._posterior.psi(pairs, covariates, n_draws, at), pairs

    def _in_data_order(self, psi: Tensor) -> np.ndarray:
        values, is_same = psi.cpu().numpy(), (np.diff(self._order) > 0).all()
        return values if is_same else values.take(np.argsort(self._order), axis=1)

    def _empty_table(self, adata: AnnData | None, indices: Rows) -> np.ndarray:
        n_cells, n_junctions = len(chosen_rows(self._chosen(adata).n_obs, indices)), len(self.genes)
        cure = "Give fewer indices, use iter_psi"
        require_memory(4 * n_cells * n_junctions, "The table of PSI", cure)
        return np.empty((n_cells, n_junctions), np.float32)

    def _named(self, table: np.ndarray, adata: AnnData | None, indices: Rows) -> pd.DataFrame:
        names = self._chosen(adata).obs_names
        return pd.DataFrame(table, names[chosen_rows(len(names), indices)], self.genes, copy=False)

    @property
    def _posterior(self) -> Posterior:
        return Posterior(self.module, self._generator)

    @cached_property
    def _order(self) -> np.ndarray:
        """The junctions' places in the training data, in the order of the weights."""
        return np.argsort(self.record["events"], kind="stable")

    def _build(self) -> None:
        cells = self._chosen(None)
        setup = self._setup_of(cells)
        covariates = describe_covariates(
            cells.obs, list(setup["categorical"]), list(setup["continuous"])
        )
        batch_key = setup.get("batch_key")
        events, names = pd.factorize(cells.var[EVENT].astype(str))
        self.record |= {
            "layers": dict(setup["layers"]),
            "batch_key": batch_key,
            "batches": covariates["categories"].get(batch_key, []),
            "covariates": covariates,
            "genes": cells.var_names.tolist(),
            "events": events.tolist(),
            "event_names": names.tolist(),
        }
        self._build_module()

    def _new_module(self) -> SplicingModule:
        return SplicingModule(*self._sizes(), self.params)

    def _sizes(self) -> tuple[Tensor, int, int]:
        """Each junction's event, and the numbers of categories and of continuous covariates."""
        covariates = self.record["covariates"]
        n_categories = sum(map(len, covariates["categories"].values()))
        return torch.tensor(self.record["events"]), n_categories, len(covariates["numbers"])

    def _loss_on(self, adata: AnnData | None) -> Callable[[np.ndarray], Terms]:
        reads, params = self._reads(adata), self.params
        return lambda rows: loss_terms(self.module, *reads[rows], params, 1, len(reads))

    def _reads(self, adata: AnnData | None) -> Reads:
        cells = self._chosen(adata)
        trained = {r: n for r, n in self.record["layers"].items() if n in (*cells.layers, "X")}
        counts = junction_counts(cells, **cells.uns.get(self._SETUP, {}).get("layers", trained))
        require_unique(cells.var_names, "junctions")
        columns = cells.var_names.get_indexer(self.genes)
        # Without one of its junctions, an event's PSI would be a share of another total.
        events = np.array(self.record["events"])
        columns[np.isin(events, events[columns < 0])] = -1
        if (columns < 0).all():
            raise InputError(
                f"The data has none of the model's events, whose junctions have names such as "
                f"{listing(self.genes, 3)}; its own are {listing(cells.var_names, 3)}."
            )
        if missing := len(np.unique(events[columns < 0])):
            logger.warning("The data lacks %d of the model's events, or part of them.", missing)
        obs, key = cells.obs, self._query_batch_key(cells)
        if (trained_key := self.record["batch_key"]) not in (None, key):
            obs = obs.assign(**{trained_key: read_batches(obs, key)})
        covariates = encode_covariates(obs, self.record["covariates"])
        return Reads(self.module, counts, columns[self._order], *covariates)


def _names(keys: Sequence[str] | None) -> list[str]:
    return [] if keys is None else np.atleast_1d(np.asarray(keys)).tolist()
