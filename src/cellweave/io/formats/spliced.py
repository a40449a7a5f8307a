"""What X is, for the formats that split their counts into spliced and unspliced."""

import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import listing
from cellweave.data.record import assemble

SPLICED_LAYERS = ("spliced", "unspliced")
SPLICE_STATES = (*SPLICED_LAYERS, "ambiguous")


def from_splice_states(
    states: dict[str, sparse.csr_matrix], obs: pd.DataFrame, var: pd.DataFrame, *, spliced: bool
) -> AnnData:
    """Without ``spliced`` there are no layers, so that X is the one matrix of counts."""
    total = sum(list(states.values())[1:], states["spliced"])
    note = f"X is the sum of the {listing(states)} counts."
    adata = assemble(total, obs, var, {}, {"notes": [note]})
    if spliced:
        adata.layers.update({name: states[name] for name in SPLICED_LAYERS})
    return adata
