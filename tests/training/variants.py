"""Small fits that between them take each branch of the models' losses."""

import torch

from benchmarks.gpu import new_plan
from cellweave.methods.hvae.params import PRESETS

VARIANTS = {
    "hvae": {},
    "hvae contrastive": PRESETS["contrastive"] | {"gene_contrastive_cross_batch_only": True},
    "hvae classifier": PRESETS["classifier"] | {"likelihood": "nb"},
    "supervised": {},
    "velocity": {},
    "velocity published": {"formulation": "published", "time_dep_transcription_rate": True},
    "splice_vae": {},
    "splice_vae binomial": {"splice_likelihood": "binomial", "encode_covariates": True},
    "splice_vae pairs": {"splice_likelihood": "beta_binomial", "encoder": "pairs", "max_nobs": 500},
    "splicevi": {},
    "splicevi cell": {"modality_weights": "cell", "modality_penalty": "MMD"},
    "splicevi concatenate": {"modality_weights": "concatenate", "modality_penalty": "Jeffreys"},
}


def small_plan(variant, device, **changes):
    name = variant.split()[0]
    n_features = {"splice_vae": 200, "splicevi": 200, "hvae": 12}.get(name, 30)
    return new_plan(name, 80, device, n_features, **VARIANTS[variant] | {"max_steps": 16} | changes)


def loss_and_gradients(module, objective, cells):
    torch.manual_seed(0)
    module.zero_grad()
    terms = objective(cells, 2)
    terms["loss"].backward()
    return terms, {name: w.grad for name, w in module.named_parameters() if w.grad is not None}
