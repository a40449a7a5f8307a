"""The HVAE on AnnData."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from scipy import sparse

from cellweave.atomic import replacing
from cellweave.errors import DivergenceError, InputError, listing
from cellweave.inputs.columns import DEFAULT_BATCH_KEY, read_batches
from cellweave.inputs.counts import find_counts
from cellweave.inputs.genes import cells_per_gene, counts_of, gene_names, require_overlap
from cellweave.inputs.markers import MarkerPanel, match_markers, read_markers
from cellweave.methods.hvae.fitting import fit_hvae
from cellweave.methods.hvae.module import CHUNK_CELLS, HVAEModule
from cellweave.methods.hvae.params import HVAEParams, TrainingParams, preset_values
from cellweave.options import DEFAULT_SEED
from cellweave.training.checkpoint import Checkpoint
from cellweave.training.device import choose_device, device_name, seeded, sharing_cores
from cellweave.training.minibatches import chunks

logger = logging.getLogger(__name__)

_SETUP = "cellweave_hvae"
_NAME = "HVAE"


class HVAE:
    """A hierarchical VAE that embeds single-cell counts without their batch effects.

    ``options`` are those of the ``hvae`` pipeline, with the same defaults; they beat ``preset``.
    A difference that coincides with the batches, such as a treatment, is removed with them.
    """

    _training_data: AnnData | None = None

    def __init__(
        self,
        adata: AnnData,
        *,
        preset: str | int | None = None,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> None:
        if _SETUP not in adata.uns:
            raise InputError("Call HVAE.setup_anndata(adata, batch_key=...) first.")
        setup = adata.uns[_SETUP]
        genes = gene_names(find_counts(adata, setup["layer"], check=False).var)
        description = {
            "params": HVAEParams.parse(preset_values(preset) | options).model_dump(),
            "seed": int(seed),
            "preprocessing": {"input": "log1p of counts per 10,000", "repeated_genes": "sum"},
            "layer": setup["layer"],
            "batch_key": setup.get("batch_key"),
            "genes": genes.tolist(),
            "batches": np.unique(read_batches(adata.obs, setup.get("batch_key"))).tolist(),
            "markers": genes.intersection(list(setup["markers"]), sort=False).tolist(),
            "training": None,
            "history": [],
        }
        self._build(description, adata)
        self._training_data = adata

    @staticmethod
    def setup_anndata(
        adata: AnnData,
        batch_key: str | None = DEFAULT_BATCH_KEY,
        layer: str | None = None,
        markers: str | Path | Sequence[str] | None = None,
        *,
        ignore_marker_case: bool = False,
        check_counts: bool = True,
    ) -> None:
        """Check ``adata``, and note in its ``uns`` where the counts and batches are.

        All its genes are modelled. The counts are in ``layer``, or in X. ``batch_key=None`` means
        one batch. ``markers`` is a file or a list of symbols or ids: the default panel if None,
        and no marker head if empty. ``check_counts=False`` accepts values that look transformed.
        """
        counts = find_counts(adata, layer or "X", check=check_counts)
        batch_key = None if batch_key == "none" else batch_key
        read_batches(adata.obs, batch_key)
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
        adata.uns[_SETUP] = setup | ({"batch_key": batch_key} if batch_key else {})

    @sharing_cores(cpu_count())
    def train(self, *, device: str = "auto", **options: Any) -> None:
        """Fit the model. ``options`` are training options, such as ``epochs``.

        After divergence or Ctrl-C, the model holds the last weights that were good.
        """
        given = TrainingParams.parse(options).model_dump(exclude_unset=True)
        if "epochs" in given:
            given.setdefault("max_steps", None)
        self._description["params"] |= given
        counts, batches = self._read(None)
        target = choose_device(device)
        if self._description["training"] is None:
            self.module.start_from_data(counts, batches)
        self.module.to(target)
        self._description["training"] = {"device": device_name(target)}
        logger.info("Training on %s: %d cells, %d genes.", device_name(target), *counts.shape)
        markers = self.genes.get_indexer(self._description["markers"])
        try:
            outcome = fit_hvae(
                self.module, counts, batches, markers, self.params, self._description["seed"]
            )
        except DivergenceError as error:
            error.last_good = self.to_checkpoint()
            raise
        summary = vars(outcome).copy()
        self._description["history"] = summary.pop("history")
        self._description["training"] |= summary

    @sharing_cores(cpu_count())
    def get_latent_representation(self, adata: AnnData | None = None) -> np.ndarray:
        """Each cell's posterior mean. Another ``adata`` is aligned by gene and batch name."""
        self._require_training()
        return self.module.posterior(*self._read(adata)).mean.numpy()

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
        """
        latent = torch.from_numpy(self.get_latent_representation(adata)).to(self.module.device)
        blend = self.module.batch_shares
        if transform_batch is not None:
            code = _positions(self.batches, [str(transform_batch)], "batch")
            blend = self.module.design(torch.from_numpy(code).to(latent.device))
        genes = self.genes if gene_list is None else pd.Index(np.atleast_1d(gene_list))
        columns = _positions(self.genes, genes, "gene")
        expression = np.empty((len(latent), len(genes)), np.float32)
        for cells in chunks(np.arange(len(latent)), CHUNK_CELLS):
            decoded = self.module.decode(latent[cells], blend.expand(len(cells), -1))
            expression[cells] = library_size * decoded.log_profile.exp().cpu().numpy()[:, columns]
        return pd.DataFrame(expression, self._chosen(adata).obs_names, genes)

    @property
    def params(self) -> HVAEParams:
        return HVAEParams.parse(self._description["params"])

    @property
    def history(self) -> pd.DataFrame:
        """The loss terms at each check, on training and held-out cells."""
        return pd.DataFrame(self._description["history"])

    @property
    def training_summary(self) -> dict[str, Any]:
        """The device, the steps taken, the step whose weights were kept, and the speed."""
        self._require_training()
        return dict(self._description["training"])

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, which holds no cell's data."""
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(self.to_checkpoint().to_bytes())

    @classmethod
    def load(cls, path: str | Path, adata: AnnData | None = None, *, device: str = "auto") -> Self:
        """Open a saved model. ``adata`` becomes the data that its methods use by default."""
        return cls.from_checkpoint(Checkpoint.read(Path(path)), adata, device=device)

    def to_checkpoint(self) -> Checkpoint:
        self._require_training()
        state = self.module.state_dict().items()
        tensors = {name: value.cpu().numpy().copy() for name, value in state}
        return Checkpoint(_NAME, tensors, deepcopy(self._description))

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, adata: AnnData | None = None, *, device: str = "auto"
    ) -> Self:
        if checkpoint.model != _NAME:
            raise InputError(f"This file holds a {checkpoint.model} model, not an {_NAME}.")
        model = cls.__new__(cls)
        model._build(deepcopy(checkpoint.metadata), adata)
        model.module.load_state_dict({n: torch.tensor(v) for n, v in checkpoint.tensors.items()})
        model.module.to(choose_device(device))
        return model

    def _build(self, description: dict[str, Any], adata: AnnData | None) -> None:
        self._description = description
        self.adata = adata
        self.genes = pd.Index(description["genes"])
        self.batches = pd.Index(description["batches"])
        sizes = len(self.genes), len(self.batches), len(description["markers"])
        with seeded(description["seed"], torch.device("cpu")):
            self.module = HVAEModule(*sizes, self.params).eval()

    def _chosen(self, adata: AnnData | None) -> AnnData:
        if adata is None and self.adata is None:
            raise InputError("A loaded model has no cells of its own: pass adata.")
        return self.adata if adata is None else adata

    def _read(self, adata: AnnData | None) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Counts in the model's gene order, and batches as the model's codes."""
        cells = self._chosen(adata)
        setup, layer = cells.uns.get(_SETUP, {}), self._description["layer"]
        if cells is not self._training_data:
            layer = setup.get("layer", layer if layer in cells.layers else None)
        counts = find_counts(cells, layer, check=setup.get("check", True))
        require_overlap(self.genes, gene_names(counts.var))
        batches = read_batches(cells.obs, self._description["batch_key"])
        codes = _positions(self.batches, batches, "batch")
        return counts_of(counts.matrix, counts.var, self.genes), codes

    def _require_training(self) -> None:
        if self._description["training"] is None:
            raise InputError("The model is not trained yet: call train().")


def _positions(known: pd.Index, names: Any, kind: str) -> np.ndarray:
    positions = known.get_indexer(names).astype(np.int64)
    if (positions < 0).any():
        unknown = pd.unique(np.asarray(names)[positions < 0])
        raise InputError(
            f"The model was not trained on {kind} {listing(unknown)}. It knows {listing(known)}."
        )
    return positions
