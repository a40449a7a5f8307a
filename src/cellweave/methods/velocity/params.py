"""The options of ``velocity``; conf/base/parameters_velocity.yml explains each."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cellweave.core.options import Options, preset_name


def _pairs(value: Any) -> Any:
    """``A>B;B>C``, or with commas if no label has one, or a list of such texts or of pairs."""
    if isinstance(value, str):
        value = [part for part in value.split(";" if ";" in value else ",") if part.strip()]
    if not isinstance(value, list | tuple):
        return value
    pairs = [re.split(r"\s*(?:-*>|→)\s*", v.strip()) if isinstance(v, str) else v for v in value]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("it must name pairs of labels, as in Stem>Progenitor;Progenitor>Neuron")
    return pairs


class LayerParams(Options):
    """Where a file's layers are, and the space that its cells are smoothed in."""

    spliced_layer: str | None = None
    unspliced_layer: str | None = None
    embedding: str | None = None


class ResultParams(Options):
    fates: bool = True
    n_samples: int = Field(default=50, ge=2, le=10_000)
    basis: str | None = None
    transitions: Annotated[list[list[str]] | None, BeforeValidator(_pairs)] = None


class PreparationParams(LayerParams):
    min_shared_counts: float = Field(default=20, ge=0)
    n_top_genes: int | None = Field(default=2000, ge=3)
    n_pcs: int = Field(default=30, ge=2, le=500)
    n_neighbors: int | None = Field(default=None, ge=2, le=500)
    min_r2: float = Field(default=0.01, lt=1)
    min_correlation: float = Field(default=0.3, ge=-1, le=1)


class TrainingParams(Options):
    """The options that leave the network's shape alone, and so can be given to ``train``."""

    epochs: int | None = Field(default=None, ge=1, le=100_000)
    max_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    batch_size: int = Field(default=128, ge=4, le=8192)
    learning_rate: float = Field(default=0.01, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    gradient_clip: float = Field(default=10.0, gt=0)
    validation_fraction: float = Field(default=0.05, ge=0, lt=1)
    early_stopping: bool = True
    patience: int = Field(default=45, ge=1)
    kl_warmup_epochs: int | None = Field(default=None, ge=0)
    flow_weight: float = Field(default=1.0, ge=0)
    penalty_scale: float = Field(default=0.2, ge=0)
    dirichlet_concentration: float = Field(default=0.25, gt=0)


class VELOVIParams(TrainingParams):
    # A label may be a number.
    root: Annotated[str | None, BeforeValidator(lambda v: v if v is None else str(v))] = None
    time_key: str | None = None
    formulation: Literal["cellweave", "published"] = "cellweave"
    n_hidden: int = Field(default=64, ge=2, le=8192)
    n_latent: int = Field(default=10, ge=1, le=512)
    n_layers: int = Field(default=1, ge=1, le=16)
    dropout_rate: float = Field(default=0.0, ge=0, lt=1)
    gamma_init_data: bool = True
    linear_decoder: bool = False
    time_dep_transcription_rate: bool = False
    t_max: float = Field(default=20.0, gt=0, le=1000)

    @property
    def is_guided(self) -> bool:
        return self.root is not None or self.time_key is not None

    @property
    def is_published(self) -> bool:
        return self.formulation == "published"


class VelocityParams(VELOVIParams, PreparationParams, ResultParams):
    def of_model(self) -> dict[str, Any]:
        return self.model_dump(include=set(VELOVIParams.model_fields))


class QueryParams(LayerParams, ResultParams):
    """The options of ``velocity_predict``."""

    ignore_gene_case: bool = False


_PUBLISHED_MODEL = {
    "formulation": "published",
    "epochs": 500,
    "batch_size": 256,
    "validation_fraction": 0.1,
    "kl_warmup_epochs": 400,
    "flow_weight": 0.0,
    "n_hidden": 256,
    "dropout_rate": 0.1,
    "gamma_init_data": False,
}
_PUBLISHED_PREPARATION = {"n_neighbors": 30, "min_correlation": 1.0}


def model_preset(preset: object) -> dict[str, Any]:
    """scRefine's presets say nothing about velocity."""
    return dict(_PUBLISHED_MODEL) if preset_name(preset) == "published" else {}


def preparation_preset(preset: object) -> dict[str, Any]:
    return dict(_PUBLISHED_PREPARATION) if preset_name(preset) == "published" else {}


def preset_values(preset: object) -> dict[str, Any]:
    return model_preset(preset) | preparation_preset(preset)


# The arguments of scvi-tools' ``train``.
PEER_ORDER = """max_epochs lr weight_decay accelerator devices train_size validation_size batch_size
early_stopping gradient_clip_val plan_kwargs external_indexing""".split()
_OUR_NAMES = {
    "max_epochs": "epochs",
    "lr": "learning_rate",
    "validation_size": "validation_fraction",
    "gradient_clip_val": "gradient_clip",
    "early_stopping_patience": "patience",
    "n_epochs_kl_warmup": "kl_warmup_epochs",
}


def under_our_names(given: dict[str, Any]) -> dict[str, Any]:
    options = {_OUR_NAMES.get(name, name): value for name, value in given.items()}
    if (train_size := options.pop("train_size", None)) is not None:
        options.setdefault("validation_fraction", 1 - train_size)
    options.pop("check_val_every_n_epoch", None)  # the peer's early stopping overrides it too
    return options
