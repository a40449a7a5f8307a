"""A paired study whose changes are known."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

CHANGED = 30


def simulate_study(
    n_donors: int = 5, n_cells: int = 200, n_genes: int = 300, *, effect: float = 1.5, seed: int = 0
) -> AnnData:
    """Each donor gives a control and a treated sample of four types.

    Treatment moves the first ``CHANGED`` genes of type 1 by ``effect`` in log2, up and down in
    turn, and makes type 2 commoner by as much.
    """
    rng = np.random.default_rng(seed)
    sample = np.arange(2 * n_donors).repeat(n_cells)
    donor, is_treated = sample // 2, sample % 2
    odds = rng.lognormal(0, 0.15, (2 * n_donors, 4))[sample] * 2 ** np.outer(
        is_treated, [0, effect, 0, 0]
    )
    kind = rng.multinomial(1, odds / odds.sum(1, keepdims=True)).argmax(1)
    logs = rng.normal(0, 1, n_genes) + (2 * (rng.random((4, n_genes)) < 0.1))[kind]
    logs += (
        rng.normal(0, 0.3, (n_donors, n_genes))[donor]
        + rng.normal(0, 0.1, (2 * n_donors, n_genes))[sample]
    )
    signs = np.resize([1, -1], CHANGED)
    logs[:, :CHANGED] += np.log(2) * effect * np.outer(is_treated * (kind == 0), signs)
    counts = rng.poisson(np.exp(logs) * rng.gamma(5, 0.2, logs.shape))
    obs = pd.DataFrame(
        {"donor": [f"donor {n + 1}" for n in donor], "label": [f"type {n + 1}" for n in kind]}
    )
    obs["condition"] = np.where(is_treated, "treated", "control")
    obs["batch"] = obs["donor"] + " " + obs["condition"]
    var = pd.DataFrame(index=[f"gene{n + 1}" for n in range(n_genes)])
    return AnnData(
        sparse.csr_matrix(counts, dtype=np.int32), obs.rename(index="cell{}".format), var
    )
