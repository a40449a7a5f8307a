"""Building blocks of encoders and decoders."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_CPU_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_WIDE_WEIGHTS = 50_000


class Linear(nn.Linear):
    """While training, a wide layer multiplies in bfloat16 on a CPU that is faster that way."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu and _CPU_HAS_BFLOAT16 and self.weight.numel() > _WIDE_WEIGHTS:
            product = linear(x.bfloat16(), self.weight.bfloat16()).to(x.dtype)
            return product if self.bias is None else product + self.bias
        return super().forward(x)


class Blocks(nn.Module):
    """Affine map, layer norm, SiLU and dropout, ``depth`` times; covariates enter each block.

    Layer norm makes a cell's output independent of the other cells in its minibatch.
    """

    def __init__(
        self, n_in: int, width: int, depth: int, dropout: float = 0, n_covariates: int = 0
    ) -> None:
        super().__init__()
        sizes = [n_in] + [width] * (depth - 1)
        self.affine = nn.ModuleList(Linear(size, width) for size in sizes)
        self.covariates = nn.ModuleList(
            nn.Linear(n_covariates, width, bias=False) for _ in sizes if n_covariates
        )
        self.rest = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Dropout(dropout)) for _ in sizes
        )

    def forward(self, x: Tensor, covariates: Tensor | None = None) -> Tensor:
        for number, (affine, rest) in enumerate(zip(self.affine, self.rest, strict=True)):
            x = affine(x)
            x = rest(x + self.covariates[number](covariates) if self.covariates else x)
        return x


class ByteDropout(nn.Module):
    """Dropout for wide inputs, with a rate rounded down to 256ths.

    One random word decides eight entries, which is several times faster on a CPU.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = int(rate * 256)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.threshold):
            return x
        words = torch.randint(-(2**63), 2**63 - 1, (x.numel() // 8 + 1,), device=x.device)
        draws = words.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype)
        return draws.ge_(self.threshold).mul_(256 / (256 - self.threshold)) * x
