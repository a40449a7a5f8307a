"""The report of ``hvae``."""

import numpy as np
import pandas as pd

from cellweave.data.columns import UNLABELLED, rows_by_group
from cellweave.graph.maps import umap_map
from cellweave.methods.hvae.comparison import Comparison
from cellweave.report.figures import maps_by_group, training_curves, with_names
from cellweave.report.page import Section, render_page

_SHOWN_BATCHES, _STRAYS = 8, 3
_NO_BATCHES = "one batch, or too few cells shared"
_NO_LABELS = "fewer than two labels"
# Title, meaning, and why it may be undefined.
_SCORES = {
    "batch_mixing": (
        "Batch mixing",
        "Neighbours from other batches, against perfect mixing",
        _NO_BATCHES,
    ),
    "shared_mixing": (
        "Mixing in shared states",
        "The same, for the two groups of batches that mix worst",
        "no shared state",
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
    history: pd.DataFrame,
    notes: list[str],
    source: str | None,
    seed: int,
) -> str:
    maps = {
        "Before: PCA": umap_map(comparison.pca, seed),
        "After: cellweave": umap_map(comparison.embedding, seed),
    }
    figures = [maps_by_group(maps, comparison.batches, "Batch", comparison.batch_names)]
    if np.any(comparison.labels != UNLABELLED):
        by_label = maps_by_group(maps, comparison.labels, "Label", comparison.label_names)
        figures.append(with_names(by_label))
    sample = f"{len(comparison.batches):,} cells"
    sections = [
        Section(
            "Before and after",
            [f"UMAP of {sample}. Batches should overlap while cell types stay apart."],
            figures=figures,
        ),
        *_sharing_sections(comparison),
        Section(
            "Scores",
            [f"On the same {sample}, from 0 to 1; higher is better. Training saw no labels."],
            _score_table(comparison),
        ),
        Section("Training", notes, figures=[training_curves(history, TERMS)]),
    ]
    return render_page("hvae", source, comparison.verdict, sections)


def _sharing_sections(comparison: Comparison) -> list[Section]:
    sharing, names = comparison.audit.sharing, comparison.names
    if len(names.batch_names) == 1:
        return []
    is_shared, batches = sharing.is_shared, names.batch_names[sharing.batches]

    def holders(sizes: pd.Series) -> str:
        held = [f"{name} ({size})" for name, size in sizes.sort_values(ascending=False).items()]
        return ", ".join(held[:_SHOWN_BATCHES]) + f", of {len(held)}" * (len(held) > _SHOWN_BATCHES)

    rows = []
    for cells in rows_by_group(comparison.audit.broad_states()):
        by_batch = pd.Series(is_shared[cells]).groupby(batches[cells])
        sizes = by_batch.size()[by_batch.size() >= min(_STRAYS, by_batch.size().max())]
        shares = (by_batch.mean()[sizes.index] >= 0.5) & (len(sizes) > 1)
        rows.append(
            [
                names.genes(cells),
                names.label(cells),
                *(holders(sizes[s]) for s in (shares, ~shares)),
            ]
        )
    states = pd.DataFrame(rows, columns=["State, by its genes", "Label", "Shared by", "Alone in"])
    about = (
        "Batch effects are measured only in states that pass a test of being the same in several "
        f"batches, and are carried over to the rest. Numbers count cells, of {len(batches):,}."
    )
    by_batch = pd.Series(is_shared).groupby(batches)
    table = pd.DataFrame({"Cells": by_batch.size(), "In shared states": by_batch.mean()})
    table = table.sort_values("In shared states").rename_axis("Batch").reset_index()
    table["In shared states"] = table["In shared states"].map("{:.0%}".format)
    return [
        Section("Shared states", [about], states.loc[:, (states != UNLABELLED).any()]),
        Section("What each batch shares", table=table),
    ]


def _score_table(comparison: Comparison) -> pd.DataFrame:
    rows = []
    for key, (title, meaning, undefined) in _SCORES.items():
        values = comparison.before[key], comparison.after[key]
        shown = ["not defined" if value is None else f"{value:.2f}" for value in values]
        rows.append([title, *shown, undefined.capitalize() if None in values else meaning])
    return pd.DataFrame(rows, columns=["Score", "PCA", "cellweave", "Meaning"])
