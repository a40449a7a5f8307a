"""The options of ``hvae``; conf/base/parameters_hvae.yml explains each."""

from typing import Any, Literal

from pydantic import Field

from cellweave.core.options import Names, Options, preset_name


class TrainingParams(Options):
    """The options that leave the network's shape alone, and so can be given to ``train``."""

    epochs: int | None = Field(default=None, ge=1, le=100_000)
    max_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    batch_size: int = Field(default=256, ge=4, le=8192)
    sampler: Literal["shuffle", "domain"] = "shuffle"
    learning_rate: float = Field(default=3e-3, gt=0)
    muon_factor: float = Field(default=1.5, ge=0)
    lr_schedule: Literal["cosine", "halving"] = "cosine"
    weight_decay: float = Field(default=0.01, ge=0)
    gradient_clip: float = Field(default=100.0, gt=0)
    validation_fraction: float = Field(default=0.05, ge=0, le=0.5)
    patience: int = Field(default=8, ge=1)

    reconstruction_weight: float = Field(default=1.0, ge=0)
    kl_weight: float = Field(default=0.15, ge=0)
    kl_weight_max: float = Field(default=1.6, ge=0)
    kl_warmup_epochs: int | None = Field(default=None, ge=0)
    library_kl: Literal["original", "marginalized", "batch"] = "batch"
    mmd_weight: float = Field(default=0.0, ge=0)
    batch_mmd_weight: float = Field(default=220.0, ge=0)
    gene_factor: float = Field(default=10.0, ge=0)
    temperature: float = Field(default=0.5, gt=0)
    gene_contrastive_cross_batch_only: bool = False


class HVAEParams(TrainingParams):
    formulation: Literal["cellweave", "published"] = "cellweave"
    latent_dim: int = Field(default=40, ge=2, le=512)
    hidden_dim: int = Field(default=128, ge=2, le=8192)
    n_layers: int = Field(default=1, ge=1, le=16)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    input_depth: float = Field(default=2000.0, gt=0)
    input_dropout: float = Field(default=0.3, ge=0, lt=1)
    likelihood: Literal["zinb", "nb"] = "nb"
    dispersion: Literal["gene", "gene-cell"] = "gene"
    alignment: Literal["tested", "assumed"] = "tested"
    categorical_covariate_keys: Names = None
    continuous_covariate_keys: Names = None
    batch_offsets: bool = True
    encode_covariates: bool = True
    decoder_covariates: bool = False
    prior_components: int | None = Field(default=32, ge=1, le=512)
    shared_base_prior: bool = True
    use_gene_contrastive: bool = True

    @property
    def is_published(self) -> bool:
        return self.formulation == "published"


class MappingParams(Options):
    """The options of ``hvae_predict``."""

    max_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    ignore_gene_case: bool = False


_SHARED_BY_PRESETS = {
    "formulation": "published",
    "epochs": 50,
    "batch_size": 255,
    "sampler": "domain",
    "learning_rate": 0.001,
    "muon_factor": 0.0,
    "lr_schedule": "halving",
    "weight_decay": 1e-4,
    "gradient_clip": 1.0,
    "patience": 15,
    "reconstruction_weight": 1.0,
    "kl_weight": 0.001,
    "kl_weight_max": 0.05,
    "kl_warmup_epochs": 20,
    "library_kl": "original",
    "mmd_weight": 0.1,
    "batch_mmd_weight": 0.0,
    "gene_factor": 50.0,
    "temperature": 0.5,
    "gene_contrastive_cross_batch_only": False,
    "latent_dim": 90,
    "hidden_dim": 128,
    "n_layers": 1,
    "dropout": 0.1,
    "input_depth": 10_000.0,
    "input_dropout": 0.0,
    "likelihood": "zinb",
    "dispersion": "gene-cell",
    "alignment": "assumed",
    "batch_offsets": False,
    "decoder_covariates": False,
    "prior_components": None,
}
_DIFFERING = ("use_gene_contrastive", "encode_covariates", "shared_base_prior")
PRESETS = {
    "contrastive": _SHARED_BY_PRESETS | dict.fromkeys(_DIFFERING, True),
    "classifier": _SHARED_BY_PRESETS | dict.fromkeys(_DIFFERING, False),
}


def preset_values(preset: object) -> dict[str, Any]:
    """``published`` is scRefine's standard run, the contrastive one."""
    name = preset_name(preset)
    return {} if name is None else dict(PRESETS.get(name, PRESETS["contrastive"]))
