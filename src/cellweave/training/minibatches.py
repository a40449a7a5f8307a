"""Which cells make up each minibatch."""

from collections.abc import Iterator

import numpy as np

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


def chunks(cells: np.ndarray, size: int) -> list[np.ndarray]:
    """Near-equal parts of at most ``size`` cells, so that no part is a stray cell or two."""
    return np.array_split(cells, -(-len(cells) // size)) if len(cells) else []


def shuffled(cells: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless minibatches that hold every cell once an epoch."""
    while True:
        yield from chunks(rng.permutation(cells), size)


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
            count = max(1, inside.sum() // size)
            draws = [
                rng.choice(pool, (count, n), replace=len(pool) < count * n)
                for pool, n in [(cells[inside], n_inside), (cells[~inside], size - n_inside)]
                if len(pool)
            ]
            epoch += map(np.unique, np.hstack(draws))
        yield from (epoch[number] for number in rng.permutation(len(epoch)))
