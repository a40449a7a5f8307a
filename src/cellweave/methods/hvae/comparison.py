"""The embedding beside uncorrected PCA, on a sample of the user's cells, and a verdict."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from scipy import sparse

from cellweave.data.gene_identity import symbols_of
from cellweave.data.genes import counts_of, log_normalised
from cellweave.data.record import labels_of, record_of, selected_genes
from cellweave.graph.maps import principal_components, sample_rows
from cellweave.methods.hvae.audit import Audit
from cellweave.methods.hvae.design import StudyDesign, conditions_of, cut_batches
from cellweave.methods.hvae.naming import Names
from cellweave.methods.hvae.scores import Scores, clusters_within_batches, score_embedding
from cellweave.methods.hvae.sharing import Sharing
from cellweave.methods.hvae.verdict import judge
from cellweave.report.verdict import Verdict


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
    audit: Audit
    names: Names
    verdict: Verdict


def compare_with_pca(
    cells: AnnData, embedding: np.ndarray, seed: int, design: StudyDesign | None = None
) -> Comparison:
    genes, all_labels = selected_genes(cells), labels_of(cells)
    all_batches = cut_batches(cells.obs, record_of(cells).get("batch_key"), design)
    batch_names, codes = np.unique(all_batches, return_inverse=True)

    def read(rows: np.ndarray) -> sparse.csr_matrix:
        return counts_of(cells.X[rows], cells.var, genes)

    # With the model's seed, these are the states that it was trained on.
    sharing = Sharing(read, codes, seed, conditions_of(cells.obs, design))
    depths = cells.obs["qc_counts"].to_numpy()[sharing.sample]
    audited, labels = embedding[sharing.sample], all_labels[sharing.sample]
    pca = principal_components(log_normalised(sharing.counts, depths), seed)
    symbols = symbols_of(genes, cells.var).to_numpy(str)
    audit, names = Audit(sharing, pca, audited, seed), Names(sharing, symbols, batch_names, labels)
    verdict = judge(audit, names, pca, audited)

    shown = sample_rows(len(audited), seed)
    batches, labels = all_batches[sharing.sample][shown], labels[shown]
    both = pca[shown], audited[shown]
    clusters = clusters_within_batches(both[0], batches, seed)
    before, after = (
        score_embedding(points[shown], batches, labels, clusters, seed)
        | {"shared_mixing": min((1 - gap for gap, *_ in audit.unmixed(points)), default=None)}
        for points in (pca, audited)
    )
    known = batch_names, np.unique(all_labels)
    return Comparison(batches, labels, *both, before, after, *known, audit, names, verdict)


def overall(scores: Scores) -> float | None:
    """One figure to rank runs by: the mean of batch mixing and of what is conserved."""
    conservation = scores["structure_kept" if scores["label_purity"] is None else "label_purity"]
    defined = [score for score in (scores["batch_mixing"], conservation) if score is not None]
    return float(np.mean(defined)) if defined else None
