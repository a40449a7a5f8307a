"""The states that new batches share with a reference, whose cells' counts are not at hand.

The decoder stands in for them. It draws counts for the reference's embedding, and the new batches
meet those in the same test that the reference's own batches met.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cellweave.methods.hvae.module import CHUNK_CELLS, HVAEModule
from cellweave.methods.hvae.objective import HVAEObjective
from cellweave.methods.hvae.sharing import MMDWeights, Sharing

STAND_INS = 4000
# The log ratio of a gene that was not measured.
_UNMEASURED = -10.0


@torch.no_grad()
def share_with_reference(
    reference: HVAEModule,
    anchors: Tensor,
    counts: sparse.csr_matrix,
    batches: np.ndarray,
    missing: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, MMDWeights]:
    """The new batches' effects against the average one. In the weights, anchors come last."""
    measured, drawn = np.flatnonzero(~missing), []
    totals = counts @ np.ones(counts.shape[1], np.float32)
    for z in anchors.split(CHUNK_CELLS):
        decoded = reference.decode(z, reference.batch_shares.expand(len(z), -1))
        shares = decoded.log_profile[:, measured].softmax(1).cpu().numpy()
        shape = decoded.log_shape[..., measured].exp().cpu().numpy()
        # At the new cells' own depths, so that only the genes' proportions can differ.
        rates = rng.gamma(shape, rng.choice(totals, (len(z), 1)) * shares / shape)
        drawn.append(sparse.csr_matrix(rng.poisson(rates), dtype=np.float32))
    sharing = Sharing(
        sparse.vstack([counts[:, measured], *drawn], format="csr").__getitem__,
        np.append(batches, np.full(len(anchors), batches.max() + 1)),
        int(rng.integers(2**31)),
    )
    effects = np.full((batches.max() + 1, len(missing)), _UNMEASURED, np.float32)
    effects[:, measured] = sharing.effects[:-1] - sharing.effects[-1]
    return effects, sharing.mmd_weights()


class AnchoredObjective(HVAEObjective):
    """The reference's own loss, with a draw of its cells in each minibatch's MMD."""

    def anchor(self, anchors: Tensor, leaders: np.ndarray) -> None:
        self._anchors, self._leaders = anchors, torch.from_numpy(leaders).to(anchors.device)

    def shared_term(self, latent: Tensor, leaders: Tensor) -> Tensor:
        drawn = torch.randint(len(self._anchors), (self.params.batch_size,), device=latent.device)
        return super().shared_term(
            torch.cat([latent, self._anchors[drawn]]), torch.cat([leaders, self._leaders[drawn]])
        )
