"""The settings of scvi-tools' reference-mapping tutorial."""

from typing import Any

EPOCHS = {"scvi": 400, "scarches": 200, "scanvi": 20, "scanvi_query": 100}
MODEL: dict[str, Any] = {
    "use_layer_norm": "both",
    "use_batch_norm": "none",
    "encode_covariates": True,
    "dropout_rate": 0.2,
    "n_layers": 2,
}
SURGERY: dict[str, Any] = {"plan_kwargs": {"weight_decay": 0.0}}
