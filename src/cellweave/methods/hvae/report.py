"""The report of ``hvae``."""

import numpy as np
import pandas as pd

from cellweave.graph.maps import tsne_map
from cellweave.inputs.columns import UNLABELLED
from cellweave.methods.hvae.comparison import Comparison
from cellweave.report.figures import maps_by_group, training_curves, with_names
from cellweave.report.page import Section, Verdict, render_page

_NO_BATCHES = "one batch, or too few cells shared"
_NO_LABELS = "fewer than two labels"
# Title, meaning, and why it may be undefined.
_SCORES = {
    "batch_mixing": (
        "Batch mixing",
        "Neighbours from other batches, against perfect mixing",
        _NO_BATCHES,
    ),
    "batch_free_variance": (
        "Batch-free variance",
        "Variance that batch does not explain",
        "one batch",
    ),
    "structure_kept": (
        "Structure within batches",
        "Each batch's own PCA clusters stay together (favours PCA)",
        "batches too small",
    ),
    "label_purity": ("Label purity", "Neighbours with the cell's own label", _NO_LABELS),
    "label_nmi": ("Label NMI", "Agreement of k-means clusters with the labels", _NO_LABELS),
    "label_silhouette": ("Label silhouette", "Separation of the labels; 0.5 is none", _NO_LABELS),
}
TERMS = {
    "reconstruction": "Reconstruction",
    "latent_kl": "Latent KL",
    "library_kl": "Library KL",
    "batch_mmd": "MMD between batches",
    "prior_mmd": "MMD to the prior",
    "markers": "Marker head",
    "loss": "Total loss",
}


def render(
    comparison: Comparison,
    verdict: Verdict,
    history: pd.DataFrame,
    notes: list[str],
    source: str | None,
    seed: int,
) -> str:
    maps = {
        "Before: PCA": tsne_map(comparison.pca, seed),
        "After: cellweave": tsne_map(comparison.embedding, seed),
    }
    figures = [maps_by_group(maps, comparison.batches, "Batch", comparison.batch_names)]
    if np.any(comparison.labels != UNLABELLED):
        by_label = maps_by_group(maps, comparison.labels, "Label", comparison.label_names)
        figures.append(with_names(by_label))
    sample = f"{len(comparison.batches):,} cells"
    sections = [
        Section(
            "Before and after",
            [f"t-SNE of {sample}. Batches should overlap while cell types stay apart."],
            figures=figures,
        ),
        Section(
            "Scores",
            [f"On the same {sample}, from 0 to 1; higher is better. Training saw no labels."],
            _score_table(comparison),
        ),
        Section("Training", notes, figures=[training_curves(history, TERMS)]),
    ]
    return render_page("hvae", source, verdict, sections)


def _score_table(comparison: Comparison) -> pd.DataFrame:
    rows = []
    for key, (title, meaning, undefined) in _SCORES.items():
        values = comparison.before[key], comparison.after[key]
        shown = ["not defined" if value is None else f"{value:.2f}" for value in values]
        rows.append([title, *shown, undefined.capitalize() if None in values else meaning])
    return pd.DataFrame(rows, columns=["Score", "PCA", "cellweave", "Meaning"])
