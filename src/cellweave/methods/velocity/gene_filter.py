"""Which genes can be fitted, and why not the others."""

import numpy as np
import pandas as pd

from cellweave.core.errors import InputError

_MIN_GENES = 3


class GeneFilter:
    """The genes that are left after each filter."""

    def __init__(self, genes: pd.Index) -> None:
        self.left = np.arange(len(genes))
        self._reasons = pd.Series("", genes, dtype=object)
        self._losses: list[str] = []

    def keep(self, passes: np.ndarray, reason: str) -> None:
        self._reasons.iloc[self.left[~passes]] = reason
        self._losses.append(f"{reason}, {np.count_nonzero(~passes):,}")
        self.left = self.left[passes]
        if len(self.left) < _MIN_GENES:
            raise InputError(
                f"{self.summary()} At least {_MIN_GENES} are needed, so this data gives no "
                "velocity that can be trusted. Check that the layers are not swapped or nearly "
                "empty, or lower min_shared_counts or min_r2."
            )

    def summary(self) -> str:
        left, losses = f"{len(self.left):,} of {len(self._reasons):,}", "; ".join(self._losses)
        return f"{left} genes pass the filters. Left out: {losses}."

    def dropped(self) -> pd.DataFrame:
        return self._reasons[self._reasons != ""].rename_axis("gene").reset_index(name="reason")
