"""Two linear classifiers beside the network, on more genes: a regression and a discriminant.

Each of the three is the best on some data, and their mean is seldom far behind it.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd

from cellweave.data.columns import rows_by_group
from cellweave.data.large.streamed import Matrix
from cellweave.training.minibatches import stratified_sample

_FITTED_CELLS, _FEWEST_OF_A_TYPE = 10_000, 100
# Near a droplet's own counts of these genes.
_DEPTH = 2000
_PENALTY = 100
_AXES = 30
# Genes are far from independent, so the discriminant is much too sure of itself.
_DISCRIMINANT_TEMPERATURE = 8


class Heads(NamedTuple):
    """Arrays end in genes. Expression is the log of proportions, centred and on one scale."""

    mean: np.ndarray
    scale: np.ndarray
    # For each type: its mean proportions, mean expression, and that mean's variance.
    proportions: np.ndarray
    centroids: np.ndarray
    errors: np.ndarray
    # Within types: each gene's spread, and the axes along which cells vary most, with their lengths
    # as the share of a difference along them that is discounted.
    spread: np.ndarray
    axes: np.ndarray
    discriminant: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def empty(cls, n_genes: int, n_types: int) -> Self:
        genes, types = (n_genes,), (n_types, n_genes)
        shapes = genes, (1,), types, types, types, genes, (_AXES, n_genes), types, types, (n_types,)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    @classmethod
    def fit(cls, counts: Matrix, classes: np.ndarray, seed: int) -> Self:
        fraction, rng = min(1, _FITTED_CELLS / len(classes)), np.random.default_rng(seed)
        rows = stratified_sample(classes, fraction, _FEWEST_OF_A_TYPE, rng)
        shares, classes = _proportions(counts[rows]), classes[rows]
        x, members = np.log1p(_DEPTH * shares), rows_by_group(classes)
        mean, scale = x.mean(0), np.sqrt(x.var(0).mean(keepdims=True).clip(1e-8))
        x = (x - mean) / scale
        centroids = np.stack([x[own].mean(0) for own in members])
        errors = np.stack([x[own].var(0) / len(own) for own in members])

        within = x - centroids[classes]
        spread = np.sqrt(within.var(0) + 0.5 * within.var(0).mean() + 1e-6)
        within /= spread
        n_axes = int(np.clip(min(len(x), x.shape[1]) // 4, 1, _AXES))
        _, sizes, found = randomized_svd(within, n_axes, random_state=seed)
        rest = max(np.square(within).mean(), 1e-3)
        kept = np.sqrt(rest / np.maximum(np.square(sizes) / len(x), rest))
        axes = np.zeros((_AXES, x.shape[1]), np.float32)
        axes[:n_axes] = found * np.sqrt(1 - kept)[:, None]
        discriminant = _discounted(_discounted(centroids / spread, axes), axes) / rest / spread

        # Stopping short changes few labels.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            regression = LogisticRegression(alpha=_PENALTY, class_weight="balanced", max_iter=60)
            regression.fit(x, classes)
        # For two types, scikit-learn gives only the second one's odds.
        first = len(members) - len(regression.coef_)
        weights, intercepts = (
            np.pad(regression.coef_, ((first, 0), (0, 0))),
            np.pad(regression.intercept_, (first, 0)),
        )
        proportions = np.stack([shares[own].mean(0) for own in members])
        arrays = mean, scale, proportions, centroids, errors, spread, axes, discriminant
        return cls(*(array.astype(np.float32) for array in (*arrays, weights, intercepts)))

    def without(self, missing: np.ndarray) -> Self:
        """For cells that lack some genes, which then say nothing."""
        present = ~missing
        return self._replace(
            proportions=self.proportions * present,
            centroids=self.centroids * present,
            errors=self.errors * present,
        )

    def read(self, counts: sparse.csr_matrix, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells' proportions and expression."""
        shares = _proportions(counts)
        if missing.any():
            shares *= self.proportions.sum(1).mean()
        return shares, (np.log1p(_DEPTH * shares) - self.mean) / self.scale * ~missing

    def votes(self, expression: np.ndarray) -> np.ndarray:
        """The sum of both classifiers' log probabilities."""
        halfway = (self.discriminant * self.centroids).sum(1) / 2
        distances = (expression @ self.discriminant.T - halfway) / _DISCRIMINANT_TEMPERATURE
        return log_softmax(distances, 1) + log_softmax(
            expression @ self.weights.T + self.intercepts, 1
        )

    def unusual(self, differences: np.ndarray) -> np.ndarray:
        """In units of spread, without the part in which the cells of one type differ anyway."""
        return _discounted(differences / self.spread, self.axes)


def _proportions(counts: sparse.csr_matrix) -> np.ndarray:
    values = counts.toarray().astype(np.float32, copy=False)
    return values / values.sum(1, keepdims=True).clip(1e-6)


def _discounted(values: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return values - values @ axes.T @ axes
