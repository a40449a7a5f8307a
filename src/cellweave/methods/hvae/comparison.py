"""The embedding beside uncorrected PCA, on a sample of the user's cells, and a verdict."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from cellweave.graph.maps import principal_components, sample_rows
from cellweave.inputs.genes import counts_of, log_normalised
from cellweave.inputs.record import batches_of, labels_of, selected_genes
from cellweave.methods.hvae.scores import Scores, clusters_within_batches, score_embedding
from cellweave.report.page import Verdict

_CLEAR_GAIN = 0.05
_WELL_MIXED = 0.7
_CLEAR_LOSS = 0.1


@dataclass(frozen=True)
class Comparison:
    batches: np.ndarray
    labels: np.ndarray
    pca: np.ndarray
    embedding: np.ndarray
    before: Scores
    after: Scores
    # Of all cells: the sample may lack a rare one.
    batch_names: np.ndarray
    label_names: np.ndarray


def compare_with_pca(cells: AnnData, embedding: np.ndarray, seed: int) -> Comparison:
    sample = sample_rows(cells.n_obs, seed)
    all_batches, all_labels = batches_of(cells), labels_of(cells)
    batches, labels = all_batches[sample], all_labels[sample]
    counts = counts_of(cells.X[sample], cells.var, selected_genes(cells))
    pca = principal_components(
        log_normalised(counts, cells.obs["qc_counts"].to_numpy()[sample]), seed
    )
    clusters = clusters_within_batches(pca, batches, seed)
    before, after = (
        score_embedding(points, batches, labels, clusters, seed)
        for points in (pca, embedding[sample])
    )
    names = np.unique(all_batches), np.unique(all_labels)
    return Comparison(batches, labels, pca, embedding[sample], before, after, *names)


def overall(scores: Scores) -> float | None:
    """One figure to rank runs by: the mean of the two scores that the verdict rests on."""
    conservation = scores["structure_kept" if scores["label_purity"] is None else "label_purity"]
    defined = [score for score in (scores["batch_mixing"], conservation) if score is not None]
    return float(np.mean(defined)) if defined else None


def judge(before: Scores, after: Scores) -> Verdict:
    name, key = "Label purity", "label_purity"
    if after[key] is None:
        name, key = "Structure within batches", "structure_kept"
    mixing = _change(before, after, "batch_mixing")
    conservation = _change(before, after, key)
    detail = " ".join(
        f"{title} went from {change[0]:.2f} with PCA to {change[1]:.2f}."
        for title, change in [("Batch mixing", mixing), (name, conservation)]
        if change
    )
    # PCA is scored on clusters made from itself, so it has a head start on that score.
    tolerance = _CLEAR_LOSS if key == "label_purity" else 2 * _CLEAR_LOSS
    lost = conservation is not None and conservation[1] < conservation[0] - tolerance
    gained = mixing is not None and mixing[1] >= mixing[0] + _CLEAR_GAIN
    if lost:
        headline = "Batches mix better, but biology was lost." if gained else "This did not help."
        advice = "Check that the batches are not themselves different tissues or cell types."
        return Verdict("mixed" if gained else "bad", headline, f"{detail} {advice}")
    if mixing is None:
        reason = "There is one batch, or too few cells of any one label span several."
        return Verdict("mixed", "Batch mixing cannot be judged here.", f"{reason} {detail}")
    if not gained and mixing[0] >= _WELL_MIXED:
        return Verdict("mixed", "This did not help: PCA already mixes these batches.", detail)
    if not gained:
        return Verdict("bad", "This did not help: the batches are still apart.", detail)
    if mixing[1] < _WELL_MIXED:
        return Verdict("mixed", "Batches mix better than with PCA, but only in part.", detail)
    return Verdict("good", "The batches are mixed, and the cells' structure is kept.", detail)


def _change(before: Scores, after: Scores, key: str) -> tuple[float, float] | None:
    old, new = before[key], after[key]
    return None if old is None or new is None else (old, new)
