"""A trained module's latent positions and PSI for a chunk of cells."""

from dataclasses import dataclass

import numpy as np
import torch
from joblib import cpu_count
from torch import Tensor

from cellweave.methods.splicing.module import Covariates, SplicingModule
from cellweave.methods.splicing.pairs import Pairs
from cellweave.nn.mixture import Gaussian
from cellweave.training.device import sharing_cores

_SIMPLEX_DRAWS = 100


@dataclass(frozen=True)
class Posterior:
    module: SplicingModule
    generator: torch.Generator

    @sharing_cores(cpu_count())
    @torch.no_grad()
    def psi(
        self, pairs: Pairs, covariates: Covariates, n_draws: int, position: np.ndarray | None
    ) -> Tensor:
        module = self.module
        if position is not None:
            z = torch.from_numpy(position).float().to(module.device).expand(pairs.n_cells, -1)
            return module.decode(z + module.shift(covariates), covariates)
        posterior = module.encode(pairs, covariates)
        if not n_draws:
            return module.decode(self.mean(posterior), covariates)
        draws = (module.decode(self.draw(posterior), covariates) for _ in range(n_draws))
        return sum(draws) / torch.tensor(n_draws)

    @sharing_cores(cpu_count())
    @torch.no_grad()
    def blend(self, psi: Tensor, pairs: Pairs) -> Tensor:
        """Overwrites the decoded ``psi``."""
        at = pairs.cells * psi.shape[1] + pairs.junctions
        # The binomial has no concentration of its own, and uses the starting value.
        strength = self.module.concentrations[pairs.events].index_select(0, pairs.groups)
        decoded = psi.view(-1).gather(0, at)
        psi.view(-1).scatter_(0, at, (strength * decoded + pairs.reads) / (strength + pairs.trials))
        return psi

    def mean(self, posterior: Gaussian) -> Tensor:
        if self.module.params.latent_distribution == "normal":
            return posterior.mean
        # The same draws for every cell, so that a cell's place does not depend on the others.
        shape = _SIMPLEX_DRAWS, 1, self.module.params.latent_dim
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        return self.module.latent(posterior.at(noise.to(self.module.device))).mean(0)

    def draw(self, posterior: Gaussian) -> Tensor:
        noise = torch.randn(posterior.mean.shape, generator=self.generator)
        return self.module.latent(posterior.at(noise.to(self.module.device)))
