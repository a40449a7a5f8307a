"""Posterior draws, a few cells at a time, so that memory does not depend on how many are drawn."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cellweave.methods.velocity.module import Decoded
from cellweave.methods.velocity.moment_table import MomentTable
from cellweave.nn.mixture import Gaussian
from cellweave.training.minibatches import chunks

_ENCODED_CELLS = 1024
# Draws × cells × genes at a time: what stays in a CPU's cache. It takes many such to fill a GPU.
_VALUES = 2**17
_ACCELERATOR_BLOCKS = 64


class Draws(NamedTuple):
    """Draws by cells by genes, for the cells at ``places`` among those asked for."""

    places: slice
    table: MomentTable
    moments: Tensor
    decoded: Decoded

    def velocity(
        self,
        statistic: str = "mean",
        mode: Literal["spliced", "unspliced"] = "spliced",
    ) -> Tensor:
        """In the units of the data."""
        span = self.table.module.span[int(mode == "spliced")]
        return self.decoded.velocity(statistic, mode) * span

    def clipped(self, velocity: Tensor, mode: str = "spliced") -> Tensor:
        """A cell cannot lose more than it has."""
        module, layer = self.table.module, int(mode == "spliced")
        return velocity.maximum(-(self.moments[:, layer] * module.span[layer] + module.low[layer]))


@torch.no_grad()
def encode(table: MomentTable, rows: np.ndarray) -> np.ndarray:
    """Each cell's posterior mean and log variance."""
    parts = [torch.stack(table.module.encode(table[r])) for r in chunks(rows, _ENCODED_CELLS)]
    return torch.cat(parts, 1).cpu().numpy()


@torch.no_grad()
def draw(
    table: MomentTable,
    rows: np.ndarray,
    n_samples: int,
    generator: torch.Generator,
    only_dimension: int | None = None,
) -> Iterator[Draws]:
    module, start = table.module, 0
    block = max(1, _VALUES // (n_samples * len(table.columns)))
    size = block * (1 if module.device.type == "cpu" else _ACCELERATOR_BLOCKS)
    for part in chunks(rows, max(block, _ENCODED_CELLS)):
        moments = table[part]
        pieces = (tensor.split(size) for tensor in (moments, *module.encode(moments)))
        for observed, *posterior in zip(*pieces, strict=True):
            # Block by block, so that a cell gets the same draws on every device.
            shapes = [(n_samples, *means.shape) for means in posterior[0].split(block)]
            noise = torch.cat([torch.randn(shape, generator=generator) for shape in shapes], 1)
            z = Gaussian(*posterior).at(noise.to(module.device))
            places, start = slice(start, start + len(observed)), start + len(observed)
            yield Draws(places, table, observed, module.decode(z, only_dimension))


def cosines_with_mean(velocities: Tensor) -> Tensor:
    """Cells by draws: the centred cosine of each draw's velocity with the cell's mean velocity."""
    centred = velocities - velocities.mean(-1, keepdim=True)
    mean = centred.mean(0)
    sizes = centred.norm(dim=-1) * mean.norm(dim=-1)
    return ((centred * mean).sum(-1) / sizes.clamp(min=1e-20)).clamp(-1, 1).T


def directional_statistics(cosines: np.ndarray) -> dict[str, np.ndarray]:
    statistics = {}
    for name, values in [("directional", np.arccos(cosines)), ("directional_cosine_sim", cosines)]:
        statistics[f"{name}_variance"] = values.var(1, dtype=np.float64)
        statistics[f"{name}_difference"] = np.ptp(np.percentile(values, [5, 95], axis=1), axis=0)
    return statistics | {"directional_cosine_sim_mean": cosines.mean(1, dtype=np.float64)}
