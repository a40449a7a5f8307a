"""Spliced and unspliced counts with a known time and velocity."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

_END = 20.0
_GRID = 1000
_STAGES = 4
_GENES_SEED = 1
_BOOST = 5


def simulate_velocity(
    n_cells: int = 1500,
    n_genes: int = 300,
    *,
    dynamic_share: float = 0.6,
    repressed_share: float = 0.15,
    latest_onset: float = 10.0,
    n_branches: int = 1,
    depth: float = 1.0,
    boosted_share: float = 0.0,
    is_cycle: bool = False,
    capture_spread: float = 0.0,
    capture_trend: float = 1.0,
    is_steady: bool = False,
    seed: int = 0,
    cells_seed: int = 0,
) -> AnnData:
    """Cells spread evenly along a differentiation, with the truth in ``true_velocity``.

    A dynamic gene turns on before ``latest_onset`` and off some time later, or, for
    ``repressed_share`` of them, starts on and only turns off. One that turns on late does so in a
    single branch. With ``is_steady``, expression varies as much, but each cell is in equilibrium.
    ``boosted_share`` of the dynamic genes never turn off, and are transcribed five times as fast
    late on. With ``is_cycle``, every dynamic gene turns on and off once in each turn.
    Unspliced molecules are captured with a log-normal ``capture_spread`` between cells, and
    ``capture_trend`` times as well at the end as at the start.
    The rates are integrated numerically, and share no code with the model.
    """
    rng = np.random.default_rng([seed, _GENES_SEED])
    is_dynamic = np.arange(n_genes) < dynamic_share * n_genes
    beta, gamma = rng.lognormal(np.log([[0.9], [0.35]]), 0.35, (2, n_genes))
    alpha = gamma * rng.lognormal(np.log(6 * depth), 0.7, n_genes)
    starts_on = ~is_dynamic | (rng.random(n_genes) < repressed_share)
    onset = np.where(starts_on, -np.inf, rng.uniform(0, latest_onset, n_genes))
    end = np.where(is_dynamic, np.maximum(onset, 0) + rng.uniform(2, 12, n_genes), np.inf)
    only_in = np.where(onset > _END / 4, rng.integers(n_branches, size=n_genes), -1)

    is_boosted = is_dynamic & (rng.random(n_genes) < boosted_share)
    boost_at = np.where(is_boosted, rng.uniform(0.5, 0.8, n_genes) * _END, np.inf)
    end, phase = np.where(is_boosted, np.inf, end), rng.uniform(0, _END, n_genes)

    def transcription(time: float) -> np.ndarray:
        if is_cycle:
            return alpha * ((time - phase) % _END < end - np.maximum(onset, 0))
        return alpha * ((onset <= time) & (time < end)) * np.where(time < boost_at, 1, _BOOST)

    step = _END / _GRID
    path = np.zeros((_GRID, 2, n_genes))
    u, s = starts_on * alpha / beta, starts_on * alpha / gamma
    # A cycle's first turn only leads into it.
    for number in range(-_GRID * is_cycle, _GRID):
        path[number] = u, s
        u, s = (
            u + step * (transcription(number * step) - beta * u),
            s + step * (beta * u - gamma * s),
        )

    rng = np.random.default_rng([seed, cells_seed, 0])
    moment, branch = rng.integers(_GRID, size=n_cells), rng.integers(n_branches, size=n_cells)
    expressed = (only_in < 0) | (only_in == branch[:, None])
    u, s = (path[:, layer].astype(np.float32)[moment] * expressed for layer in (0, 1))
    if is_steady:
        u = s * (gamma / beta).astype(np.float32)
    size = rng.lognormal(0, 0.25, (n_cells, 1))
    capture = rng.spawn(1)[0].lognormal(0, capture_spread, (n_cells, 1))
    capture *= capture_trend ** (moment[:, None] / _GRID - 0.5)
    layers = {
        name: sparse.csr_matrix(rng.poisson(size * mean).astype(np.int32))
        for name, mean in [("spliced", s), ("unspliced", capture * u)]
    }
    stages = np.array([f"stage {number + 1}" for number in range(_STAGES)])
    obs = {"label": stages[moment * _STAGES // _GRID], "true_time": moment * step, "branch": branch}
    return AnnData(
        layers["spliced"],
        pd.DataFrame(obs, [f"cell{number}" for number in range(n_cells)]),
        pd.DataFrame({"is_dynamic": is_dynamic}, [f"gene{number}" for number in range(n_genes)]),
        uns={"transitions": np.column_stack([stages[:-1], stages[1:]])},
        layers=layers | {"true_velocity": (beta * u - gamma * s).astype(np.float32)},
    )
