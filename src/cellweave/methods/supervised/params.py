"""The options of ``supervised``; conf/base/parameters_supervised.yml explains each."""

from typing import Any, Literal

from pydantic import Field

from cellweave.core.options import Names, Options, preset_name


class SimCLRParams(Options):
    genes_per_type: int | None = Field(default=25, ge=1)
    linear_heads: bool = True
    normalise: bool = True
    hidden_dim: int | None = Field(default=128, ge=2, le=8192)
    latent_dim: int = Field(default=32, ge=2, le=4096)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    input_dropout: float = Field(default=0.3, ge=0, lt=1)
    input_noise: float = Field(default=0.5, ge=0)

    temperature: float = Field(default=0.3, gt=0)
    classification_weight: float = Field(default=1.0, ge=0)
    sample_fraction: float = Field(default=1.0, gt=0, le=1)
    class_balance: float = Field(default=0.65, ge=0, le=1)

    epochs: int | None = Field(default=None, ge=1, le=100_000)
    max_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    classifier_epochs: int | None = Field(default=None, ge=1, le=100_000)
    batch_size: int = Field(default=128, ge=4, le=8192)
    learning_rate: float = Field(default=3e-3, gt=0)
    lr_schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: float = Field(default=0.1, ge=0)


class SupervisedParams(SimCLRParams):
    run_type: Literal["nn", "kmeans", "predict"] = "nn"
    test_fraction: float = Field(default=0.2, gt=0, le=0.5)
    test_batches: Names = None
    ignore_gene_case: bool = False
    no_plots: bool = False

    def model_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(SimCLRParams.model_fields))


class PredictionParams(Options):
    """The options of ``supervised_predict``."""

    ignore_gene_case: bool = False
    no_plots: bool = False


_PUBLISHED = {
    "genes_per_type": None,
    "linear_heads": False,
    "normalise": False,
    "hidden_dim": None,
    "latent_dim": 1024,
    "dropout": 0.2,
    "input_dropout": 0.0,
    "input_noise": 0.0,
    "temperature": 0.5,
    "classification_weight": 0.0,
    "sample_fraction": 0.1,
    "class_balance": 0.0,
    "epochs": 100,
    "classifier_epochs": 100,
    "batch_size": 32,
    "learning_rate": 1e-4,
    "lr_schedule": "constant",
    "weight_decay": 0.0,
}


def model_preset(preset: object) -> dict[str, Any]:
    """scRefine has one setting for this model, so all presets are alike."""
    return dict(_PUBLISHED) if preset_name(preset) else {}


def preset_values(preset: object) -> dict[str, Any]:
    return model_preset(preset) | ({"test_fraction": 0.1} if preset_name(preset) else {})
