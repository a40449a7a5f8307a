"""The steady-state model: the plain baseline, and the test of which genes can be fitted."""

from typing import NamedTuple

import numpy as np

_EXTREME_PERCENTILE = 95
_CHUNK_GENES = 128


class SteadyState(NamedTuple):
    """Each gene's slope of unspliced on spliced in its highest cells; R² and correlation in all."""

    slope: np.ndarray
    r2: np.ndarray
    correlation: np.ndarray


def fit_steady_state(spliced: np.ndarray, unspliced: np.ndarray) -> SteadyState:
    """Both layers are cells by genes, and run from 0 to 1."""
    parts = [slice(n, n + _CHUNK_GENES) for n in range(0, spliced.shape[1], _CHUNK_GENES)]
    return SteadyState(*np.hstack([_fit(spliced[:, part], unspliced[:, part]) for part in parts]))


def steady_state_velocity(spliced: np.ndarray, unspliced: np.ndarray) -> np.ndarray:
    return unspliced - fit_steady_state(spliced, unspliced).slope.astype(np.float32) * spliced


def _fit(s: np.ndarray, u: np.ndarray) -> np.ndarray:
    extreme = s * (s + u >= np.percentile(s + u, _EXTREME_PERCENTILE, axis=0))
    slope = (extreme * u).sum(0) / np.maximum((extreme * s).sum(0), 1e-12)
    error, variance = np.square(u - slope * s).mean(0), u.var(0)
    r2 = np.where(variance > 0, 1 - error / np.maximum(variance, 1e-12), 0)
    covariance = ((s - s.mean(0)) * u).mean(0)
    correlation = covariance / np.maximum(np.sqrt(s.var(0) * variance), 1e-12)
    return np.stack([slope, r2, correlation.clip(-1, 1)])
