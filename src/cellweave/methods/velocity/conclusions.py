"""What follows from a velocity, stored on its cells: the evidence for it, and the cells' fates."""

import logging

import pandas as pd
from anndata import AnnData

from cellweave.data.record import free_names, notes_of, record_of
from cellweave.methods.velocity import fates
from cellweave.methods.velocity.model import VELOVI
from cellweave.methods.velocity.params import ResultParams
from cellweave.methods.velocity.results import annotated
from cellweave.methods.velocity.trust import Evidence, gather_evidence, groups_of
from cellweave.methods.velocity.verdict import CHECKS, SUPPORTED, judge

logger = logging.getLogger(__name__)

SUPPORT = "velocity_support"
_EVIDENCE = "velocity_evidence"


def concluded(model: VELOVI, cells: AnnData, params: ResultParams, seed: int) -> AnnData:
    """Prepared ``cells``, with all results."""
    cells = annotated(model, cells, params, seed)
    evidence, groups = gather_evidence(model, cells, seed), groups_of(cells, seed)
    cells.uns[_EVIDENCE] = evidence._asdict()
    # An earlier analysis's would pass for these arrows'.
    cells.obs = cells.obs.rename(columns=free_names([SUPPORT, fates.STARTS, fates.ENDS], cells.obs))
    for name, free in free_names([fates.PROBABILITIES], cells.obsm).items():
        cells.obsm[free] = cells.obsm.pop(name)
    support = evidence.groups.set_index("group")["support"].reindex(groups, fill_value="no support")
    cells.obs[SUPPORT] = pd.Categorical(support)
    if params.fates:
        try:
            _require_direction(evidence, is_guided=model.params.is_guided)
            is_moving = (support == SUPPORTED).to_numpy() | model.params.is_guided
            columns, cells.obsm[fates.PROBABILITIES] = fates.find_fates(
                cells, groups, is_moving, seed
            )
            cells.obs = cells.obs.assign(**columns)
        except fates.NoFatesError as reason:
            logger.info("%s", reason)
            record_of(cells)["notes"] = [*notes_of(cells), str(reason)]
    return cells


def evidence_of(cells: AnnData) -> Evidence:
    return Evidence(**cells.uns[_EVIDENCE])


def _require_direction(evidence: Evidence, *, is_guided: bool) -> None:
    if judge(evidence.scores, evidence.groups, evidence.transitions).grade == "bad":
        raise fates.NoFatesError("No fates are drawn from velocities that cannot be trusted.")
    if CHECKS["lead"].result(evidence.scores["lead"]) != "pass" and not is_guided:
        raise fates.NoFatesError(
            "No fates are drawn, since the counts do not settle the direction. Set velocity.root "
            "or velocity.time_key to get them."
        )
