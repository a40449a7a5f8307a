"""Junction reads with a known PSI for each cell type."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import optimize, sparse

from cellweave.data.large.row_chunks import stack_counts

_SIZE_SHARES = {2: 0.62, 3: 0.26, 4: 0.12}
_SLOTS = max(_SIZE_SHARES)
_CHUNK = 1_000_000
_EVENTS_SEED = 1


def simulate_splicing(
    n_cells: int = 600,
    n_events: int = 300,
    *,
    n_types: int = 3,
    n_samples: int = 6,
    observed: float = 0.4,
    changed_share: float = 0.3,
    effect: float = 1.5,
    sample_effect: float = 0.0,
    interaction_effect: float = 0.0,
    design: Literal["crossed", "nested"] = "crossed",
    concentration: float = 10.0,
    reads: float = 8.0,
    seed: int = 0,
    cells_seed: int = 0,
) -> AnnData:
    """Dirichlet-multinomial junction reads in ``X``, with the truth in ``varm["true_psi"]``.

    ``effect``, ``sample_effect`` and ``interaction_effect`` are the standard deviations of logit
    shifts by type (in ``changed_share`` of the events), by sample, and by sample and type. Every
    sample holds all types in the ``crossed`` design, and one in the ``nested``. An observed event
    has about ``reads`` reads; which are observed says nothing of a cell's type. ``cells_seed``
    draws other cells of the same events, types and samples.
    """
    if design == "nested" and n_samples < n_types:
        raise ValueError("The nested design needs a sample for each type.")
    rng = np.random.default_rng([seed, _EVENTS_SEED])
    sizes = rng.choice(list(_SIZE_SHARES), n_events, p=list(_SIZE_SHARES.values()))
    is_junction = np.arange(_SLOTS) < sizes[:, None]
    is_changed = rng.permutation(n_events) < round(changed_share * n_events)
    expression = rng.lognormal(0, 1, n_events)

    def odds(spread: float | np.ndarray, *groups: int) -> np.ndarray:
        logits = spread * rng.standard_normal((*groups, n_events, _SLOTS), np.float32)
        return np.exp(logits, dtype=np.float32)

    psi = is_junction * odds(1.0) * odds(effect * is_changed[:, None], n_types)
    psi /= psi.sum(-1, keepdims=True)
    shifts = odds(sample_effect, n_samples, 1)
    if interaction_effect:
        shifts = shifts * odds(interaction_effect, n_samples, n_types)
    shifts = np.broadcast_to(shifts, (n_samples, *psi.shape))

    rng = np.random.default_rng([seed, cells_seed, 0])
    turn = rng.permutation(n_cells)
    sample = turn % n_samples
    kind = (sample if design == "nested" else turn // n_samples + sample) % n_types
    depth = rng.lognormal(0, 0.6, n_cells)
    first = np.cumsum(sizes) - sizes

    def chunks() -> Iterator[sparse.csr_matrix]:
        for row, event, total, n_rows, start in _totals(rng, depth, expression, observed, reads):
            cell = start + row
            weights = psi[kind[cell], event] * shifts[sample[cell], kind[cell], event]
            counts = _share_out(rng, total, weights, concentration)
            pair, slot = np.nonzero(counts)
            ends = np.searchsorted(row[pair], np.arange(n_rows + 1))
            entries = counts[pair, slot], first[event[pair]] + slot, ends
            yield sparse.csr_matrix(entries, (n_rows, sizes.sum()))

    obs = {"label": [f"type {n + 1}" for n in kind], "sample": [f"sample {n + 1}" for n in sample]}
    event_of = np.repeat(np.arange(n_events), sizes)
    var = {
        "event_id": [f"event{number}" for number in event_of],
        "is_changed": is_changed[event_of],
    }
    return AnnData(
        stack_counts(chunks(), len(event_of)),
        pd.DataFrame(obs, [f"cell{number}" for number in range(n_cells)]),
        pd.DataFrame(var, [f"junction{number}" for number in range(len(event_of))]),
        varm={"true_psi": np.ascontiguousarray(psi[:, is_junction].T)},
    )


def _totals(
    rng: np.random.Generator,
    depth: np.ndarray,
    expression: np.ndarray,
    observed: float,
    reads: float,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int, int]]:
    """For each run of cells: the observed rows, events and reads, its length and its start."""
    levels = np.linspace(0.005, 0.995, 100)
    rates = np.outer(np.quantile(depth, levels), np.quantile(expression, levels))

    def excess(log_scale: float) -> float:
        return -np.expm1(-np.exp(log_scale) * rates).mean() - observed

    scale = np.exp(optimize.brentq(excess, -40, 40))
    typical = np.average(rates, weights=-np.expm1(-scale * rates))
    step = max(_CHUNK // len(expression), 1)
    for start in range(0, len(depth), step):
        rate = np.outer(depth[start : start + step], expression).astype(np.float32)
        row, event = np.nonzero(rng.standard_exponential(rate.shape, np.float32) < scale * rate)
        extra = rate[row, event] * (reads - 1) / typical
        yield row, event, rng.geometric(1 / (1 + extra)), len(rate), start


def _share_out(
    rng: np.random.Generator, total: np.ndarray, weights: np.ndarray, concentration: float
) -> np.ndarray:
    """A Dirichlet-multinomial draw for each row of ``weights``, one junction at a time."""
    after = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
    scale = concentration / after[:, 0]
    counts = np.zeros(weights.shape, np.int32)
    counts[:, 0] = total
    for slot in range(_SLOTS - 1):
        rows = np.flatnonzero((counts[:, slot] > 0) & (after[:, slot + 1] > 0))
        share = rng.beta(scale[rows] * after[rows, slot + 1], scale[rows] * weights[rows, slot])
        counts[rows, slot + 1] = rng.binomial(counts[rows, slot], share)
        counts[:, slot] -= counts[:, slot + 1]
    return counts
