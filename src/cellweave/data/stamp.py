"""Tying a table of names to the clusters that it was made for, since any run reuses the numbers."""

import hashlib
from collections.abc import Mapping

import numpy as np
import pandas as pd


def stamp_of(clusters: np.ndarray) -> str:
    return hashlib.sha256("\n".join(clusters).encode()).hexdigest()[:8]


def stamped(names: Mapping[str, str], clusters: np.ndarray) -> pd.DataFrame:
    """Two columns. The first one's heading holds the stamp, where a spreadsheet keeps it."""
    return pd.DataFrame(
        {f"cluster (set {stamp_of(clusters)})": names.keys(), "name": names.values()}
    )
