"""cellweave through Python, with its defaults."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

import cellweave
from benchmarks.table.commands import results_of
from benchmarks.table.inputs import Inputs
from benchmarks.table.stopwatch import Stopwatch
from cellweave.data.record import RECORD, selected_genes
from cellweave.io.markers import read_markers
from cellweave.methods.preprocess.genes import select_genes
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.pipelines.preprocess.nodes import read_cells

# scvi-tools' tutorial draws 25 times for velocity and time.
VELOVI_QUERIES: dict[str, dict[str, int]] = {
    "get_latent_representation": {},
    "get_velocity": {"n_samples": 25},
    "get_latent_time": {"n_samples": 25},
    "get_state_assignment": {},
    "get_expression_fit": {},
    "get_gene_likelihood": {},
    "get_directional_uncertainty": {"n_jobs": 1},
}


def steps(watch: Stopwatch, inputs: Inputs) -> None:
    from cellweave.methods.cleanup.cleaning import clean
    from cellweave.methods.cleanup.params import CleanupParams
    from cellweave.methods.hvae.comparison import compare_with_pca, judge
    from cellweave.methods.hvae.report import render

    adata = watch("Reading h5ad", partial(cellweave.read, inputs.path("counts")))
    cells = watch("Count checks and cell filters", partial(_checked, adata))
    cells = watch("Gene selection", partial(_selected, cells))
    results = results_of("hvae", inputs) / "hvae"
    embedding = np.load(results / "embedding.npz")["embedding"]
    history = cellweave.HVAE.load(results).history
    scored = watch("Scoring beside PCA", lambda: compare_with_pca(cells, embedding, 0))
    verdict = judge(scored.before, scored.after)
    watch("Report of hvae", lambda: render(scored, verdict, history, [], None, 0))
    given = {"counts": cells.X, "batches": cells.obs["batch"].to_numpy(dtype=str)}
    watch("Neighbours, Leiden, t-SNE, vote", lambda: clean(embedding, CleanupParams(), 0, **given))


def hvae(watch: Stopwatch, inputs: Inputs) -> None:
    cells, new = variable_genes(inputs)
    model = _fitted(watch, inputs, cellweave.HVAE, cells)
    _ask(watch, model, "get_latent_representation", "get_normalized_expression")
    watch("HVAE.map_query", lambda: model.map_query(new))


def simclr(watch: Stopwatch, inputs: Inputs) -> None:
    model = _fitted(watch, inputs, cellweave.SimCLR, inputs.read("counts"))
    _ask(watch, model, "get_latent_representation", "predict")
    watch("SimCLR.annotate", partial(model.annotate, inputs.read("counts", new=True)))


def velovi(watch: Stopwatch, inputs: Inputs) -> None:
    cells = watch("VELOVI.preprocess", partial(cellweave.VELOVI.preprocess, inputs.read("layers")))
    model = _fitted(watch, inputs, cellweave.VELOVI, cells)
    for name, options in VELOVI_QUERIES.items():
        _ask(watch, model, name, **options)
    _ask(watch, model, "get_permutation_scores", labels_key="label")
    _ask(watch, model, "summarise", "get_rates", "get_kinetics")
    linear = cellweave.VELOVI(cells, linear_decoder=True, max_steps=1)
    linear.train(device="cpu")
    _ask(watch, linear, "get_loadings")


def eddisplice(watch: Stopwatch, inputs: Inputs) -> None:
    model = _fitted(watch, inputs, cellweave.EDDISPLICE, inputs.read("junctions"))
    _ask(watch, model, "get_latent_representation")
    _ask(watch, model, "get_normalized_splicing", "get_posterior_splicing")
    watch("EDDISPLICE.iter_psi", lambda: sum(1 for _ in model.iter_psi()))


def variable_genes(inputs: Inputs) -> tuple[AnnData, AnnData]:
    """The training cells and the new ones, with the genes that ``preprocess`` chooses."""
    adata, new = inputs.read("counts"), inputs.read("counts", new=True)
    genes = selected_genes(_selected(_checked(adata)))
    return adata[:, genes].copy(), new[:, genes].copy()


def _checked(adata: AnnData) -> AnnData:
    return read_cells(adata, None, None, None, None, PreprocessParams())[0]


def _selected(cells: AnnData) -> AnnData:
    return select_genes(cells, read_markers(), PreprocessParams())[0]


def _fitted(watch: Stopwatch, inputs: Inputs, kind: Any, cells: AnnData) -> Any:
    """A trained model, after timing the methods that every class has."""
    name, path = kind.__name__, inputs.folder / f"{kind.__name__}.safetensors"

    def train(**options: int) -> Any:
        model = kind(cells, **options)
        model.train(device="cpu")
        return model

    watch(f"{name}.setup_anndata", lambda: kind.setup_anndata(cells))
    train(max_steps=2)  # loads its kernels untimed, as the peer does
    model = watch(f"{name}.train", train)
    # These go through to_checkpoint and from_checkpoint.
    watch(f"{name}.save", lambda: model.save(path, overwrite=True))
    watch(f"{name}.load", lambda: kind.load(path, cells, device="cpu"))
    cells.uns.setdefault(RECORD, {})
    watch(f"{name}.setup_preprocessed", lambda: kind.setup_preprocessed(cells))
    return model


def _ask(watch: Stopwatch, model: Any, *methods: str, **options: Any) -> None:
    for name in methods:
        watch(f"{type(model).__name__}.{name}", partial(getattr(model, name), **options))


GROUPS: dict[str, Callable[[Stopwatch, Inputs], None]] = {
    "steps": steps,
    "HVAE": hvae,
    "SimCLR": simclr,
    "VELOVI": velovi,
    "EDDISPLICE": eddisplice,
}
