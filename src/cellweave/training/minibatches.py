"""Which cells make up each minibatch."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import numpy as np

from cellweave.core.errors import InputError

MAX_HELD_OUT = 1024
_ANCHOR_SHARE = 0.7


def hold_out(
    groups: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out cells. Every group keeps at least one training cell."""
    order = rng.permutation(len(groups))
    _, firsts = np.unique(groups[order], return_index=True)
    held = np.delete(order, firsts)[: min(round(fraction * len(groups)), MAX_HELD_OUT)]
    return np.setdiff1d(order, held), held


def planned_steps(epochs: int | None, max_steps: int | None, per_epoch: int, budget: int) -> int:
    """The shorter of the two lengths that are given, or else the ``budget``."""
    return min(filter(None, [epochs and epochs * per_epoch, max_steps]), default=budget)


def chosen_rows(n_cells: int, indices: Sequence[int] | np.ndarray | None) -> np.ndarray:
    rows = np.arange(n_cells)
    try:
        rows = rows if indices is None else rows[np.atleast_1d(indices)]
    except IndexError:
        rows = rows[:0]
    if not len(rows):
        raise InputError(f"indices must choose some of the rows 0 to {n_cells - 1:,}.")
    return rows


def chunks(cells: np.ndarray, size: int) -> list[np.ndarray]:
    """Near-equal parts of at most ``size`` cells, so that no part is a stray cell or two."""
    return np.array_split(cells, -(-len(cells) // size)) if len(cells) else []


def shuffled(cells: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless minibatches that hold every cell once an epoch."""
    while True:
        yield from chunks(rng.permutation(cells), size)


def stratified_sample(
    classes: np.ndarray, fraction: float, least: int, rng: np.random.Generator
) -> np.ndarray:
    """That fraction of each class's cells, and ``least`` of them or all that it has."""
    order = rng.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    members = np.split(order, np.cumsum(np.bincount(classes))[:-1])
    return np.sort(np.concatenate([m[: max(least, round(fraction * len(m)))] for m in members]))


def class_quotas(classes: np.ndarray, balance: float) -> np.ndarray:
    """Each class's draws in an epoch: its size at ``balance`` 0, and the same for all at 1."""
    weights = np.bincount(classes) ** (1.0 - balance)
    return np.maximum(1, np.rint(len(classes) * weights / weights.sum())).astype(int)


def stratified(
    classes: np.ndarray, size: int, balance: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Endless minibatches that fill each class's quota, and repeat no cell before its class ends.

    ``classes`` holds every code from 0 to its largest.
    """

    def endless(cells: np.ndarray) -> Iterator[int]:
        return chain.from_iterable(rng.permutation(cells) for _ in count())

    quotas = class_quotas(classes, balance)
    streams = [endless(np.flatnonzero(classes == code)) for code in range(len(quotas))]
    while True:
        epoch = np.fromiter(chain.from_iterable(map(islice, streams, quotas)), int)
        yield from chunks(rng.permutation(epoch), size)


def domain_aware(
    cells: np.ndarray, domains: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Endless minibatches, each 70% from one domain and 30% from all the others.

    A domain anchors one minibatch an epoch for every ``size`` cells that it has, and at least one.
    """
    n_inside = int(_ANCHOR_SHARE * size)
    while True:
        epoch: list[np.ndarray] = []
        for domain in np.unique(domains[cells]):
            inside = domains[cells] == domain
            anchored = max(1, inside.sum() // size)
            draws = [
                rng.choice(pool, (anchored, n), replace=len(pool) < anchored * n)
                for pool, n in [(cells[inside], n_inside), (cells[~inside], size - n_inside)]
                if len(pool)
            ]
            epoch += map(np.unique, np.hstack(draws))
        yield from (epoch[number] for number in rng.permutation(len(epoch)))


def sample_of_each(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted rows: an equal share of ``size`` from each group, but 50 at least, or all it has."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    sizes = np.bincount(groups)
    ranks = np.arange(len(groups)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(order[ranks < max(50, size // len(sizes))])
