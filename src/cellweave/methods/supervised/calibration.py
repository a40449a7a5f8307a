"""From logits and novelty to a confidence that means what it says, and to ``unknown``."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

_LEAST_THRESHOLD = 0.5
_FALSE_ALARMS = 0.01
# The log odds of being a trained type, at the typical novelty; they are 0 at the threshold.
_TYPICAL_ODDS = 5.0
_NOT_RULED_OUT = 0.2
_DOUBT = 0.6
_BINS = 10


class Calibration(NamedTuple):
    temperature: float = 1.0
    # The novelty of a typical cell of a trained type, and that above which a cell is unknown.
    typical: float = 0.0
    threshold: float = 3.0

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Of each trained type, given that the cell is of one."""
        return softmax(logits / self.temperature, axis=1)

    def confidence(self, logits: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """The probability that the likeliest type is the right one."""
        margin = (self.threshold - novelty.astype(np.float64)) / (self.threshold - self.typical)
        return self.probabilities(logits).max(1) * expit(_TYPICAL_ODDS * margin)

    def is_doubtful(self, novelty: np.ndarray) -> np.ndarray:
        return novelty > self.threshold - _DOUBT

    def runners_up(self, logits: np.ndarray) -> np.ndarray:
        """The second likeliest type where it cannot be ruled out, and else -1."""
        second = np.argsort(-logits, axis=1, kind="stable")[:, 1]
        chances = self.probabilities(logits)[np.arange(len(logits)), second]
        return np.where(chances >= _NOT_RULED_OUT, second, -1)


# For a novelty that is the log odds of a new type, whose scale needs no fitting.
FOR_LOG_ODDS = Calibration(2.0, -1.0, 0.0)


def calibrate(
    logits: np.ndarray, novelty: np.ndarray, classes: np.ndarray, start: Calibration
) -> Calibration:
    """Fit to cells that the model has not seen."""
    if not len(classes):
        return start
    _, typical, threshold = start
    if start != FOR_LOG_ODDS:
        typical, extreme = np.quantile(novelty, [0.5, 1 - _FALSE_ALARMS]).tolist()
        # Few cells show little of the tail.
        threshold = max(_LEAST_THRESHOLD, extreme + 5 / len(classes) ** 0.5)

    correct = logits.argmax(1) == classes

    def cost(log_temperature: float) -> float:
        trial = Calibration(np.exp(log_temperature), typical, threshold)
        confidence = trial.confidence(logits, novelty).clip(1e-4, 1 - 1e-4)
        # The prior keeps a few cells, all of them right, from making every prediction certain.
        return (
            2 * (log_temperature - np.log(start.temperature)) ** 2
            - np.log(np.where(correct, confidence, 1 - confidence)).sum()
        )

    # A grid, since the cost is flat far from its minimum.
    best = min(np.arange(-3, 6, 0.05), key=cost)
    return Calibration(float(np.exp(best)), typical, threshold)


def reliability(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Rows: the cells, mean confidence and accuracy of each occupied tenth of the confidences."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    sizes, *sums = (np.bincount(bins, values, _BINS) for values in (None, confidence, correct))
    return np.vstack([sizes, *(total / np.maximum(sizes, 1) for total in sums)])[:, sizes > 0]


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    sizes, claimed, accuracy = reliability(confidence, correct)
    return float(np.average(np.abs(claimed - accuracy), weights=sizes))
