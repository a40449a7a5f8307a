"""What the variational autoencoders add to the contract."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count

from cellweave.core.options import Options
from cellweave.models.base import Model, Rows
from cellweave.models.record import ModelRecord
from cellweave.training.device import seeded, sharing_cores
from cellweave.training.minibatches import chosen_rows, chunks
from cellweave.training.objective import Terms


class VariationalModel[P: Options, R: ModelRecord](Model[P, R]):
    @property
    def history(self) -> pd.DataFrame:
        """The loss terms at each check, and the negative ELBO under scvi-tools' names."""
        table = super().history
        for cells in ("train", "validation"):
            if len((terms := table.filter(regex=f"^{cells}_(reconstruction|.*_kl)$")).columns):
                table[f"elbo_{cells}"] = terms.sum(axis=1)
        return table

    def get_elbo(
        self, adata: AnnData | None = None, indices: Rows = None, batch_size: int | None = None
    ) -> float:
        """The evidence lower bound of an average cell, with no term weighted. Higher is better."""
        terms = self._mean_terms(adata, indices, batch_size)
        return -float(terms.filter(regex="^(reconstruction|.*_kl)$").sum())

    def get_reconstruction_error(
        self, adata: AnnData | None = None, indices: Rows = None, batch_size: int | None = None
    ) -> dict[str, float]:
        """An average cell's negative log likelihood, as ``reconstruction_loss``."""
        terms = self._mean_terms(adata, indices, batch_size)
        return {"reconstruction_loss": float(terms["reconstruction"])}

    @abstractmethod
    def _loss_on(self, adata: AnnData | None) -> Callable[[np.ndarray], Terms]:
        """A function of rows that gives ``reconstruction`` and each ``*_kl``, as means."""

    @sharing_cores(cpu_count())
    @torch.no_grad()
    def _mean_terms(self, adata: AnnData | None, indices: Rows, size: int | None) -> pd.Series:
        self._require_training()
        loss, rows = self._loss_on(adata), chosen_rows(self._chosen(adata).n_obs, indices)
        with seeded(self.record["seed"], self.device):
            sums = [
                {name: term.item() * len(part) for name, term in loss(part).items()}
                for part in chunks(rows, size or 512)
            ]
        return pd.DataFrame(sums).sum() / len(rows)
