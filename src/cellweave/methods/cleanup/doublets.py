"""Doublets: cells that look like the sum of two unlike cells of their own capture."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd

from cellweave.data.columns import rows_by_group
from cellweave.data.count_checks import cell_totals
from cellweave.data.large.streamed import Matrix
from cellweave.graph.clusters import kmeans
from cellweave.graph.groups import separations
from cellweave.graph.neighbours import exact_neighbours
from cellweave.training.minibatches import chunks

LEAST_CELLS = 100
_MOST_FITTED, _CHUNK_CELLS = 3000, 4000
_GENES, _AXES = 1000, 25
_LEAST_SUMS = 2000
# Two cells are unlike if their groups are this many standard deviations apart.
_GROUPS, _LEAST_GAP, _IF_SMALL = 15, 3.3, 7
# Depth counts as much as three ordinary axes: it tells a sum from a state between two types.
_DEPTH_WEIGHT, _LEAST_DEPTH_SPREAD = 3, 0.15
_REACHES, _VIEWS = (8, 20, 60), (slice(None), slice(-1))
_FARTHEST = 1.6
# In all, for cells, sums of like cells and sums of unlike ones. The second kind count as single
# cells, so that none is a doublet for its depth alone.
_VOTES = np.array([1, 0.5, 1])
# Real doublets would vouch for one another, so each round leaves the likeliest out of the next.
_ROUNDS, _LEFT_OUT, _LIKELY = 3, 0.05, 0.6


def doublet_scores(
    counts: Matrix, captures: np.ndarray, is_intact: np.ndarray, seed: int
) -> np.ndarray:
    """From 0 to 1: the chance of being a sum, were sums as common as single cells."""
    scores = np.zeros(len(captures), np.float32)
    for rows in rows_by_group(captures):
        rng = np.random.default_rng(seed)
        fitted = np.sort(rng.permutation(rows[is_intact[rows]])[:_MOST_FITTED])
        if len(fitted) >= LEAST_CELLS and (capture := _Capture(counts[fitted], rng)).has_sums:
            scores[fitted] = capture.fit()
            for cells in chunks(np.setdiff1d(rows, fitted), _CHUNK_CELLS):
                scores[cells] = capture.score(counts[cells])
    return scores


class _Capture:
    """Some cells of one capture, followed by sums of pairs of them, in one space."""

    def __init__(self, counts: sparse.csr_matrix, rng: np.random.Generator) -> None:
        self._n, depths = counts.shape[0], _depths(counts)
        logs = counts.multiply(np.median(depths) / depths[:, None]).tocsr().log1p()
        variances = logs.power(2).mean(0).A1 - logs.mean(0).A1 ** 2
        self._genes = np.argsort(-variances, kind="stable")[:_GENES]
        table = counts[:, self._genes].toarray()
        roots = np.sqrt(table / depths[:, None], dtype=np.float32)
        roots -= roots.mean(0)
        axes = randomized_svd(roots, min(_AXES, len(self._genes)), n_iter=3, random_state=0)[2].T
        like, unlike = _pairs(points := roots @ axes, rng)
        first, second = np.hstack([like, unlike])
        self.has_sums = unlike.shape[1] >= _LEAST_SUMS

        spreads = (points.std(0) + 1e-9) ** 0.25
        self._axes = axes / spreads / (np.median(points.std(0) / spreads) + 1e-9)
        self._depth_spread = max(np.log(depths).std(), _LEAST_DEPTH_SPREAD)
        self._usual_depth = np.median(depths)
        self._points = self._place(
            np.vstack([table, table[first] + table[second]]),
            np.concatenate([depths, depths[first] + depths[second]]),
        )
        cells = np.arange(self._n)
        self._parents = np.array([np.concatenate([cells, part]) for part in (first, second)])
        self._kinds = np.repeat(range(3), [self._n, like.shape[1], unlike.shape[1]])
        self._is_sum = self._kinds == 2

    def fit(self) -> np.ndarray:
        """The scores of the cells that it was made from."""
        near, is_close = self._nearest(None)
        # A sum lies beside the cells that it was made of.
        is_kin = (self._parents[:, None, near] == self._parents[:, None, :, None]).any((0, 1))
        is_out = np.zeros(self._n, bool)
        for _ in range(_ROUNDS):
            used = ~is_out[self._parents].any(0)
            sizes = np.bincount(self._kinds, used).clip(1)
            self._weights = used * (sizes[0] * _VOTES / sizes)[self._kinds]
            features = self._features(self._points, near, self._weights[near] * is_close * ~is_kin)
            self._judge = LogisticRegression().fit(features, self._is_sum, self._weights)
            scores = self._judge.predict_proba(features[: self._n])[:, 1]
            is_out = scores > max(np.quantile(scores, 1 - _LEFT_OUT), _LIKELY)
        return scores

    def score(self, counts: sparse.csr_matrix) -> np.ndarray:
        points = self._place(counts[:, self._genes].toarray(), _depths(counts))
        near, is_close = self._nearest(points)
        features = self._features(points, near, self._weights[near] * is_close)
        return self._judge.predict_proba(features)[:, 1]

    def _nearest(self, points: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """With the depth, and without."""
        views = [(self._points[:, a], None if points is None else points[:, a]) for a in _VIEWS]
        found = [exact_neighbours(own, max(_REACHES), new) for own, new in views]
        distances, near = map(np.stack, zip(*found, strict=True))
        # The far neighbours of a rare type's cells are strangers, and get no vote.
        return near, distances <= _FARTHEST * distances[..., [2]]

    def _place(self, table: np.ndarray, depths: np.ndarray) -> np.ndarray:
        depth = _DEPTH_WEIGHT * np.log(depths / self._usual_depth) / self._depth_spread
        roots = np.sqrt(table / depths[:, None], dtype=np.float32)
        return np.column_stack([roots @ self._axes, depth])

    def _features(self, points: np.ndarray, near: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """The odds of sums among the neighbours at each reach, and the depth."""
        sums, cells = (
            (votes * side).cumsum(2)[..., np.subtract(_REACHES, 1)] + 0.5
            for side in (self._is_sum[near], ~self._is_sum[near])
        )
        return np.column_stack([*np.log(sums / cells), points[:, -1] / _DEPTH_WEIGHT])


def _depths(counts: sparse.csr_matrix) -> np.ndarray:
    return np.maximum(cell_totals(counts), 1).astype(np.float32)


def _pairs(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of like cells and of unlike ones, each as two rows."""
    groups = np.unique(kmeans(points, _GROUPS, 0, restarts=1), return_inverse=True)[1]
    wanted = max(len(points), _LEAST_SUMS)
    pairs = rng.integers(len(points), size=(2, 20 * wanted))
    # Small groups look further apart than they are.
    by_chance = _IF_SMALL * (1 / np.bincount(groups)[groups[pairs]]).sum(0) ** 0.5
    gaps = separations(points, groups)[*groups[pairs]] - by_chance
    return pairs[:, gaps < _LEAST_GAP][:, : wanted // 2], pairs[:, gaps > _LEAST_GAP][:, :wanted]
