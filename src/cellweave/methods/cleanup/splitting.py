"""Clusters whose number the evidence chooses, at three nested levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cellweave.data.columns import rows_by_group
from cellweave.graph.groups import separations
from cellweave.methods.cleanup.evidence import Evidence

# Of the smaller group's edges. Groups that share fewer are not neighbours.
_LEAST_TOUCH = 0.01
LEAST_SPLIT = 20
# Clones, or cells that were drawn twice, would be split without end.
_MOST_GROUPS = 100
# Standard deviations in the embedding. The halves of an even stretch are 3.5 apart.
_GAP = 4.5
# A clear border is this wide in the embedding, where a round cloud's halves are 2.7 apart. Small
# groups look further apart than they are, and need more.
_CLEAR, _CLEAR_IF_SMALL = 3.0, 4.5
_CLEAR_HELD_OUT = 1.5

Test = Callable[[np.ndarray, np.ndarray], bool]


class Levels(NamedTuple):
    # Each fine cluster is real, each default one clear, and each coarse one set apart by a gap.
    fine: np.ndarray
    default: np.ndarray
    coarse: np.ndarray


class Splitter:
    """``weights`` is the points' graph. ``weigh`` judges the border between two sets of rows."""

    def __init__(
        self,
        points: np.ndarray,
        weights: sparse.csr_matrix,
        weigh: Callable[[np.ndarray, np.ndarray], Evidence],
    ) -> None:
        self._points, self._weights, self._weigh = points, weights, weigh
        self._known: dict[frozenset[int], Evidence] = {}

    def levels(self, propose: Callable[[sparse.csr_matrix], np.ndarray]) -> Levels:
        """``propose`` cuts a group's graph into parts. What stands of them is cut again."""
        leaves: list[np.ndarray] = []
        waiting, fine = [np.arange(len(self._points))], []
        while waiting:
            if (n_groups := len(waiting) + len(leaves)) > _MOST_GROUPS / 2:
                waiting.sort(key=len)  # what is left of the limit goes to the largest
            parts = [rows := waiting.pop()]
            if len(rows) >= LEAST_SPLIT and n_groups < _MOST_GROUPS:
                parts = [
                    rows[part] for part in rows_by_group(propose(self._weights[rows][:, rows]))
                ]
            if len(clear := self._merged(parts, self._is_clear)) > 1:
                waiting += clear
            else:
                leaves.append(rows)
                fine += self._merged(parts, self._is_real)
        default = _numbered(self._merged(leaves, self._is_clear))
        return Levels(_numbered(fine), default, self._families(default))

    def supported(self, clusters: np.ndarray) -> np.ndarray:
        """For each of these given clusters, whether it really differs from its neighbours."""
        groups = rows_by_group(clusters)
        result = np.ones(len(groups), bool)
        for first, second in self._neighbours(groups):
            result[[first, second]] &= self._is_real(groups[first], groups[second])
        return result

    def _families(self, clusters: np.ndarray) -> np.ndarray:
        """Clusters joined wherever no gap parts them."""
        touch = self._touch(rows_by_group(clusters))
        is_joined = (touch > _LEAST_TOUCH / 10) & (separations(self._points, clusters) < _GAP)
        return _numbered(rows_by_group(connected_components(is_joined)[1][clusters]))

    def _merged(self, groups: list[np.ndarray], stands: Test) -> list[np.ndarray]:
        """Neighbours are merged, the closest first, until every border stands."""
        groups = list(groups)
        while weak := next(
            ((a, b) for a, b in self._neighbours(groups) if not stands(groups[a], groups[b])), None
        ):
            groups[weak[0]] = np.union1d(groups[weak[0]], groups.pop(weak[1]))
        return groups

    def _neighbours(self, groups: list[np.ndarray]) -> list[tuple[int, int]]:
        """Pairs, the closest first. A group that touches none is paired with its nearest."""
        touch = self._touch(groups)
        centres = np.stack([self._points[rows].mean(0) for rows in groups])
        distances = np.linalg.norm(centres[:, None] - centres, axis=2)
        np.fill_diagonal(distances, np.inf)
        is_near = touch > _LEAST_TOUCH
        is_near[np.arange(len(groups)), distances.argmin(1)] = True
        first, second = np.nonzero(np.triu(is_near | is_near.T, 1))
        order = np.argsort(-touch[first, second], kind="stable")
        return list(zip(first[order], second[order], strict=True))

    def _touch(self, groups: list[np.ndarray]) -> np.ndarray:
        rows, ends = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
        members = sparse.csr_matrix(
            (np.ones(len(rows)), rows, ends), (len(groups), len(self._points))
        )
        edges = members @ self._weights
        volumes = edges.sum(1).A1 + 1e-9
        return (edges @ members.T).toarray() / np.minimum(volumes, volumes[:, None])

    def _is_real(self, first: np.ndarray, second: np.ndarray) -> bool:
        return self._evidence(first, second).is_real

    def _is_clear(self, first: np.ndarray, second: np.ndarray) -> bool:
        sides = np.repeat([0, 1], [len(first), len(second)])
        gap = separations(self._points[np.concatenate([first, second])], sides)[0, 1]
        return (
            gap >= _CLEAR + _CLEAR_IF_SMALL * (1 / len(first) + 1 / len(second)) ** 0.5
            and self._is_real(first, second)
            and self._evidence(first, second).separation >= _CLEAR_HELD_OUT
        )

    def _evidence(self, first: np.ndarray, second: np.ndarray) -> Evidence:
        key = frozenset(hash(rows.tobytes()) for rows in (first, second))
        if key not in self._known:
            self._known[key] = self._weigh(first, second)
        return self._known[key]


def _numbered(groups: list[np.ndarray]) -> np.ndarray:
    """Each row's group, counted from the largest."""
    numbers = np.empty(sum(map(len, groups)), int)
    for number, rows in enumerate(sorted(groups, key=len, reverse=True)):
        numbers[rows] = number
    return numbers
