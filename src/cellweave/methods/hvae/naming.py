"""Words for groups of cells: their labels if they have any, their genes and their batches."""

import numpy as np
import pandas as pd

from cellweave.core.errors import listing
from cellweave.data.columns import UNLABELLED
from cellweave.methods.hvae.sharing import Sharing

_GENES = 3
_MOST_OF = 0.8


class Names:
    """``labels`` are those of the cells that ``sharing`` sampled, which rows refer to."""

    def __init__(
        self, sharing: Sharing, genes: np.ndarray, batches: np.ndarray, labels: np.ndarray
    ) -> None:
        self._logs = sharing.space.logs(sharing.corrected(np.arange(len(labels))))
        self._genes, self.labels = genes, labels
        self.batch_names, self._batches = batches, batches[sharing.batches]

    def genes(self, cells: np.ndarray, others: np.ndarray | None = None) -> str:
        """Those that are highest in ``cells`` against ``others``, or against all cells."""
        rest = self._logs if others is None or not len(others) else self._logs[others]
        gains = self._logs[cells].mean(0).A1 - rest.mean(0).A1
        return ", ".join(self._genes[np.argsort(-gains)[:_GENES]])

    def label(self, cells: np.ndarray) -> str:
        return pd.Series(self.labels[cells]).mode()[0]

    def batches(self, cells: np.ndarray) -> str:
        return listing(np.unique(self._batches[cells]), 4)

    def group(self, cells: np.ndarray, others: np.ndarray | None = None) -> str:
        """Such as "cells high in GNLY, NKG7, GZMB (mostly NK) of batch 'a'"."""
        name = f"cells high in {self.genes(cells, others)}"
        if (label := self.label(cells)) != UNLABELLED:
            name += f" (mostly {label})"
        shares = pd.Series(self._batches[cells]).value_counts(normalize=True)
        return name + f" of batch {shares.index[0]!r}" * bool(shares.iloc[0] > _MOST_OF)
