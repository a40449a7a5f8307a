"""What the model classes have in common: their data, their record and their checkpoint."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from cellweave.core.errors import DivergenceError, InputError
from cellweave.core.options import Options
from cellweave.data.columns import as_integers, query_batch_key
from cellweave.data.counts import Counts, find_counts
from cellweave.data.record import RECORD, assemble, record_of
from cellweave.io.atomic import replacing
from cellweave.io.checkpoint import MODEL_FILE, Checkpoint
from cellweave.models.record import ModelRecord
from cellweave.training.device import choose_device, device_name, seeded
from cellweave.training.loop import Outcome

logger = logging.getLogger(__name__)

type Rows = Sequence[int] | np.ndarray | None


class Model[P: Options, R: ModelRecord](ABC):
    """Every model takes its data, options, device and batches in the same way.

    ``setup_anndata`` notes where things are, and ``batch_key=None`` means one batch. The class
    takes ``adata``, ``preset``, ``seed`` and its pipeline's options. ``train`` takes ``device``
    and training options. Methods use the model's own cells unless they are given others.
    """

    # The key in ``uns`` that ``setup_anndata`` writes, and the class of the options.
    _SETUP: ClassVar[str]
    _PARAMS: type[P]

    # The classes that have been imported, by name.
    KINDS: ClassVar[dict[str, type[Model]]] = {}

    module: Any
    adata: AnnData | None
    record: R
    _training_data: AnnData | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Model.KINDS[cls.__name__] = cls

    def __init__(
        self, adata: AnnData | None, options: dict[str, Any], seed: int, **stored: Any
    ) -> None:
        """``stored`` fills in the record."""
        params = self._PARAMS.parse(options).model_dump()
        empty: dict[str, Any] = {
            "genes": [],
            "batches": [],
            "batch_key": None,
            "training": None,
            "history": [],
        }
        self.record = cast("R", {"params": params, "seed": int(seed), **empty, **stored})
        self.adata = self._training_data = adata

    @abstractmethod
    def train(self, *, device: str = "auto", **options: Any) -> None:
        """Fit the model. ``max_steps`` or ``max_epochs`` replaces the step budget."""

    @abstractmethod
    def get_latent_representation(
        self, adata: AnnData | None = None, indices: Rows = None
    ) -> np.ndarray:
        """Cells by dimensions. Another ``adata`` is aligned by the features' names."""

    @property
    def params(self) -> P:
        """Every option, as used."""
        return self._PARAMS.parse(self.record["params"])

    @property
    def is_trained(self) -> bool:
        return self.record["training"] is not None

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    def to_device(self, device: str | int) -> None:
        """Move the weights to ``cpu``, ``mps``, ``cuda`` or the GPU of that number."""
        self._require_training()
        self.module.to(choose_device(f"cuda:{device}" if isinstance(device, int) else device))

    @property
    def genes(self) -> pd.Index:
        """The features, in the order of the weights."""
        return pd.Index(self.record["genes"])

    @property
    def gene_aliases(self) -> dict[str, list[str]]:
        """The genes' other names in the training data, such as their ids or symbols."""
        return cast("ModelRecord", self.record).get("gene_aliases", {})

    @property
    def batches(self) -> pd.Index:
        return pd.Index(self.record["batches"])

    @property
    def history(self) -> pd.DataFrame:
        """The loss terms at each check."""
        return pd.DataFrame(self.record["history"])

    @property
    def training_summary(self) -> dict[str, Any]:
        """The device, the steps taken, the step whose weights were kept, and the speed."""
        self._require_training()
        return dict(self.record["training"] or {})

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one safetensors file, which holds no cell's data. ``path`` may be its folder."""
        file, content = _file(path), self.to_checkpoint().to_bytes()
        if file.exists() and file.stat().st_size:
            if not _is_model(file):
                raise InputError(f"{file} exists and is not a model. Choose another path.")
            if not overwrite:
                raise InputError(f"{file} exists. Choose another path, or set overwrite=True.")
        with replacing(file) as temporary:
            temporary.write_bytes(content)

    @classmethod
    def load(cls, path: str | Path, adata: AnnData | None = None, *, device: str = "auto") -> Self:
        """Open a saved model. ``adata`` becomes the data that its methods use by default."""
        return cls.from_checkpoint(Checkpoint.read(_file(path)), adata, device=device)

    def to_checkpoint(self) -> Checkpoint:
        """What ``save`` writes, in memory."""
        self._require_training()
        state = self.module.state_dict().items()
        tensors = {name: value.cpu().numpy().copy() for name, value in state}
        return Checkpoint(type(self).__name__, tensors, deepcopy(dict(self.record)))

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, adata: AnnData | None = None, *, device: str = "auto"
    ) -> Self:
        """``load``, from memory."""
        checkpoint.require_model(cls.__name__)
        model = cls.__new__(cls)
        record = deepcopy(checkpoint.metadata)
        model.record, model.adata = cast("R", record), adata
        # Format 1 wrote a column of floats as 3.0, where new cells now read 3.
        categories = record.get("covariates", {}).get("categories", {})
        for names in [record.get("batches", []), *categories.values()]:
            if len(set(renamed := as_integers(names))) == len(names):
                names[:] = renamed
        weights = {name: torch.tensor(values) for name, values in checkpoint.tensors.items()}
        try:
            model._build_module()
            model.module.load_state_dict(weights)
        except (KeyError, RuntimeError, InputError) as error:
            raise InputError(
                f"{checkpoint.source} is damaged, or from a newer cellweave: {error}"
            ) from None
        model.module.to(choose_device(device))
        return model

    @classmethod
    def setup_preprocessed(cls, cells: AnnData) -> AnnData:
        """Cells that a pipeline has checked, set up for a trained model's methods."""
        if RECORD not in cells.uns:
            raise InputError(f"No pipeline wrote these cells. Use {cls.__name__}.setup_anndata.")
        batch_key = record_of(cells).get("batch_key")
        adata = assemble(cells.X, cells.obs, cells.var, {}, {})
        adata.uns[cls._SETUP] = {"layer": "X", "check": False, "batch_key": batch_key}
        return adata

    @abstractmethod
    def _new_module(self) -> torch.nn.Module:
        """Untrained networks of the shape that the record gives."""

    def _build_module(self) -> None:
        with seeded(self.record["seed"], torch.device("cpu")):
            self.module = self._new_module().eval()

    def _setup_of(self, adata: AnnData) -> dict[str, Any]:
        if self._SETUP not in adata.uns:
            raise InputError(f"Call {type(self).__name__}.setup_anndata(adata, ...) first.")
        return adata.uns[self._SETUP]

    def _set_training_options(self, kind: type[Options], options: dict[str, Any]) -> None:
        """``kind`` holds the options that can change between fits."""
        if "max_epochs" in options and "max_epochs" not in kind.model_fields:
            options = {"epochs" if name == "max_epochs" else name: v for name, v in options.items()}
        given = kind.parse(options).model_dump(exclude_unset=True)
        if given.keys() & {"epochs", "max_epochs"}:
            given.setdefault("max_steps", None)
        self.record["params"] |= given

    def _fit_on(self, device: torch.device, n_cells: int, fitting: Callable[[], Outcome]) -> None:
        """Run ``fitting``, and add its outcome to the record."""
        self.module.to(device)
        earlier, name = self.record["training"], device_name(device)
        logger.info("Training on %s: %d cells, %d features.", name, n_cells, len(self.genes))
        before = self._weight_sums()
        self.record["training"] = {"device": name}
        try:
            summary = vars(fitting()).copy()
        except BaseException as error:
            if self._weight_sums() == before:
                self.record["training"] = earlier
            if isinstance(error, DivergenceError) and self.record["training"]:
                error.last_good = self.to_checkpoint()
            raise
        self.record["history"] = summary.pop("history")
        self.record["training"] = {"device": name} | summary

    def _weight_sums(self) -> list[float]:
        """They show whether a fit moved the weights, with no copy of them."""
        return [weights.sum().item() for weights in self.module.parameters()]

    @cached_property
    def _generator(self) -> torch.Generator:
        """Each call draws anew, and the same calls on the same model draw the same."""
        return torch.Generator().manual_seed(self.record["seed"])

    def _chosen(self, adata: AnnData | None) -> AnnData:
        if adata is None and self.adata is None:
            raise InputError("This model has no cells of its own: pass adata.")
        return self.adata if adata is None else adata

    def _counts(self, cells: AnnData) -> Counts:
        setup, layer = cells.uns.get(self._SETUP, {}), self.record["layer"]
        if cells is not self._training_data:
            layer = setup.get("layer", layer if layer in cells.layers else None)
        return find_counts(cells, layer, check=setup.get("check", True))

    def _query_batch_key(self, cells: AnnData) -> str | None:
        """The column that ``setup_anndata`` named, or else the model's, if the cells have it."""
        if self._SETUP in cells.uns:
            return cells.uns[self._SETUP].get("batch_key")
        return query_batch_key(cells.obs, self.record["batch_key"])

    def _require_training(self) -> None:
        if not self.is_trained:
            raise InputError("The model is not trained yet: call train().")


def _is_model(path: Path) -> bool:
    """Whether it begins as safetensors files do, whole or not: with a length, then JSON."""
    with path.open("rb") as file:
        return file.read(10).endswith(b'\0\0\0{"')


def _file(path: str | Path) -> Path:
    is_folder = Path(path).is_dir() if Path(path).exists() else str(path).endswith("/")
    return Path(path, MODEL_FILE) if is_folder else Path(path)
