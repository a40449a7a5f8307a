"""The options of ``splice_vae``; conf/base/parameters_splice_vae.yml explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from cellweave.core.options import Names, Options, preset_name
from cellweave.data.junctions.events import JunctionFilters

NO_EXPRESSION = "none"


def _resolved(path: str) -> str:
    return (
        NO_EXPRESSION if path.lower() == NO_EXPRESSION else str(Path(path).expanduser().resolve())
    )


Expression = Annotated[str, AfterValidator(_resolved)] | None


class TrainingParams(Options):
    """The options that leave the network's shape alone, and so can be given to ``train``."""

    max_epochs: int | None = Field(default=None, ge=1, le=100_000)
    max_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    batch_size: int = Field(default=32, ge=4, le=8192)
    lr: float = Field(default=0.005, gt=0)
    lr_schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: float = Field(default=0.01, ge=0)
    eps: float = Field(default=1e-8, gt=0)
    validation_size: float | None = Field(default=None, ge=0, lt=1)
    train_size: float | None = Field(default=None, gt=0, le=1)
    shuffle_set_split: bool = True
    early_stopping: bool = True
    early_stopping_patience: int = Field(default=45, ge=1)
    save_best: bool = True
    check_val_every_n_epoch: int | None = Field(default=None, ge=1)
    n_steps_kl_warmup: int | None = Field(default=None, ge=0)
    n_epochs_kl_warmup: int | None = Field(default=None, ge=0)
    reduce_lr_on_plateau: bool = False
    lr_factor: float = Field(default=0.6, gt=0, lt=1)
    lr_patience: int = Field(default=30, ge=0)
    lr_threshold: float = Field(default=0.0, ge=0)
    lr_min: float = Field(default=0.0, ge=0)
    hidden_share: float = Field(default=0.5, ge=0, lt=1)
    reserved_share: float = Field(default=0.04, ge=0, le=0.5)
    ridge: float = Field(default=30.0, ge=0)
    kl_weight: float = Field(default=1.0, ge=0)


class EDDISPLICEParams(TrainingParams):
    code_dim: int = Field(default=16, ge=2, le=512)
    h_hidden_dim: int = Field(default=64, ge=2, le=4096)
    encoder_hidden_dim: int = Field(default=128, ge=2, le=8192)
    encoder_n_layers: int = Field(default=2, ge=1, le=16)
    latent_dim: int = Field(default=10, ge=1, le=512)
    dropout_rate: float = Field(default=0.1, ge=0, lt=1)
    learn_concentration: bool = True
    splice_likelihood: Literal["binomial", "beta_binomial", "dirichlet_multinomial"] = (
        "dirichlet_multinomial"
    )
    encode_covariates: bool = False
    deeply_inject_covariates: bool = True
    initialize_embeddings_from_pca: bool = True
    pool_mode: Literal["mean", "sum"] = "mean"
    max_nobs: int = -1
    latent_distribution: Literal["normal", "ln"] = "normal"
    encoder: Literal["knots", "pairs"] = "knots"
    concentration: float = Field(default=3.0, ge=0.01, le=1000)
    concentration_per_event: bool = True
    half_weight_reads: float = Field(default=1.0, ge=0)
    svd_shortcut: bool = True
    align_batches: bool = True


class SPLICEVIParams(EDDISPLICEParams):
    n_top_genes: int = Field(default=2000, ge=2)
    modality_weights: Literal["precision", "equal", "universal", "cell", "concatenate"] = (
        "precision"
    )
    modality_penalty: Literal["teacher", "Jeffreys", "MMD", "None"] | None = "teacher"
    encode_coverage: bool = True


class SpliceParams(SPLICEVIParams, JunctionFilters):
    expression: Expression = None
    categorical_covariate_keys: Names = None
    continuous_covariate_keys: Names = None
    write_psi: bool = True

    def of_model(self, *, is_joint: bool = False) -> dict[str, Any]:
        kind = SPLICEVIParams if is_joint else EDDISPLICEParams
        return self.model_dump(include=set(kind.model_fields))


class SpliceQueryParams(Options):
    """The options of ``splice_vae_predict``."""

    expression: Expression = None
    write_psi: bool = True


_PUBLISHED = {
    "max_epochs": 200,
    "batch_size": 512,
    "lr": 1e-4,
    "lr_schedule": "constant",
    "weight_decay": 1e-3,
    "train_size": 0.9,
    "n_epochs_kl_warmup": 10,
    "hidden_share": 0.0,
    "reserved_share": 0.0,
    "ridge": 0.0,
    "encoder": "pairs",
    "svd_shortcut": False,
    "concentration_per_event": False,
    "half_weight_reads": 0.0,
    "align_batches": False,
    "modality_weights": "equal",
    "modality_penalty": "Jeffreys",
    "encode_coverage": False,
}


def preset_values(preset: object) -> dict[str, Any]:
    """scRefine's presets say nothing about splicing."""
    return dict(_PUBLISHED) if preset_name(preset) == "published" else {}
