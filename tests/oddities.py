"""Small, odd cells for every model, and the pipelines' nodes run on them without a project."""

import json
import tempfile
import warnings
from functools import partial
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from hypothesis import strategies as st
from kedro.pipeline import Node
from scipy import sparse

from cellweave import EDDISPLICE, HVAE, VELOVI, SimCLR
from cellweave.data.junctions.layers import EVENT, junction_counts
from cellweave.data.record import assemble
from cellweave.io.formats.h5ad import write_h5ad
from cellweave.io.markers import read_markers
from cellweave.methods.hvae.params import HVAEParams
from cellweave.pipeline_registry import register_pipelines
from cellweave.pipelines.velocity import reading
from cellweave.shell.datasets.earlier import Reference
from cellweave.shell.datasets.psi import PSI, PSIDataset
from cellweave.shell.parameters import RunParams

STEPS = {"max_steps": 3}
MODELS = {"hvae": HVAE, "supervised": SimCLR, "velocity": VELOVI, "splice_vae": EDDISPLICE}


def plain_cells(n_cells=60, n_genes=24, seed=0):
    """Counts below 256 that serve as genes, as junctions, and as spliced and unspliced layers."""
    rng = np.random.default_rng(seed)
    types = np.arange(n_cells) % 3
    means = rng.lognormal(1.5, 1.2, (3, n_genes)).clip(max=150)[types]
    counts, unspliced = rng.poisson(means), rng.poisson(means / 2)
    obs = pd.DataFrame(
        {"batch": [f"b{n % 2}" for n in range(n_cells)], "label": [f"t{t}" for t in types]},
        [f"cell{n}" for n in range(n_cells)],
    )
    var = pd.DataFrame(
        {EVENT: [f"e{n // 2}" for n in range(n_genes)]}, [f"g{n}" for n in range(n_genes)]
    )
    return ad.AnnData(counts, obs, var, layers={"spliced": counts.copy(), "unspliced": unspliced})


def untidy(values, kind, dtype):
    """Every entry as two halves, in falling order, and the zeros stored too."""
    lines = values if kind.__name__.startswith("csr") else values.T
    halves = np.hstack([lines // 2, lines - lines // 2])[:, ::-1]
    places = np.tile(np.arange(lines.shape[1])[::-1], 2 * len(lines))
    starts = np.arange(len(lines) + 1) * halves.shape[1]
    return kind((halves.ravel().astype(dtype), places, starts), shape=values.shape)


def stored_as(adata, store):
    stored = adata.copy()
    stored.X = None
    stored.X = store(adata.X)
    for name in filter(None, adata.layers):
        stored.layers[name] = store(adata.layers[name])
    return stored


def contents(adata):
    """The bytes of every matrix, in the order in which they are stored."""
    return [
        (part.dtype, part.tobytes())
        for m in (adata.X, *adata.layers.values())
        for part in ((m.data, m.indices, m.indptr) if sparse.issparse(m) else (m,))
    ]


def trained(name, adata, **keys):
    if name == "velocity":
        adata = VELOVI.preprocess(adata)
        keys = {}
    elif name == "splice_vae":
        keys = {"batch_key": "batch"} | keys
    MODELS[name].setup_anndata(adata, **keys)
    model = MODELS[name](adata, **STEPS)
    model.train(device="cpu")
    return model


def run_nodes(name, adata, earlier=None, *, reports=True, runner=Node.run, **given):
    """Every dataset of a pipeline, by name. ``earlier`` is the run that a prediction refers to."""
    brief = dict.fromkeys([*MODELS, "hvae_predict"], STEPS)
    params = RunParams.parse({"counts_layer": "X", "device": "cpu"} | brief | given)
    data = {"marker_panel": read_markers()}
    if name.startswith("splice_vae"):
        reads = junction_counts(adata)
        adata = assemble(reads, adata.obs, adata.var, dict(adata.obsm), {"notes": []})
    for source in ("counts", "splicing_counts", "junctions"):
        data[source] = data[f"new_{source}"] = adata
    if earlier:
        model = name.removesuffix("_predict")
        parts = (earlier.get(f"{model}.{part}") for part in ("model", "embedding", "evaluation"))
        data[f"{name}.reference"] = Reference(*parts)

    def value(key):
        group, _, option = key.partition(":")
        return attrgetter(option)(params) if group == "params" else data.get(key)

    # These two fits have no options of their own.
    with (
        patch.object(reading, "HVAEParams", partial(HVAEParams, **STEPS)),
    ):
        for node in register_pipelines()[name].nodes:
            if reports or not node.outputs[-1].endswith(".report"):
                data |= runner(node, {key: value(key) for key in node.inputs})
    return data


def run_and_predict(model, adata, **given):
    """The datasets of a model's pipelines, with ``cleanup`` after ``hvae``."""
    first = run_nodes("__default__" if model == "hvae" else model, adata, **given)
    return first | run_nodes(f"{model}_predict", adata, first, **given)


def written(results):
    """Each ``cells.h5ad`` as it is read back, once the other results prove fit to be written."""
    files = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "cells.h5ad")
        for name, result in results.items():
            if name.endswith(".metrics"):
                json.dumps(result, allow_nan=False)
            elif name.endswith(".embedding"):
                assert np.isfinite(result["embedding"]).all()
                assert {len(values) for values in result.values()} == {len(result["obs_names"])}
            elif isinstance(result, PSI):
                PSIDataset._write(None, result, path)
                assert np.isfinite(ad.read_h5ad(path).X).all()
            elif name.removesuffix(".cells").removesuffix("_predict") in ("cleanup", *MODELS):
                write_h5ad(result, path)
                files[name] = ad.read_h5ad(path)
    return files


COLUMN_TYPES = {
    "text": lambda codes: [f"group {code}" for code in codes],
    "integer": lambda codes: codes,
    "boolean": lambda codes: codes % 2 == 0,
    "float": lambda codes: codes / 2,
    "half": lambda codes: codes.astype(np.float16),
    "nullable integer": lambda codes: pd.array(codes, "Int64"),
    "nullable float": lambda codes: pd.array(codes / 2, "Float64"),
    "nullable boolean": lambda codes: pd.array(codes % 2 == 0, "boolean"),
    "nullable text": lambda codes: pd.array(codes.astype(str), "string"),
    "date": lambda codes: pd.to_datetime(codes, unit="D", utc=True),
    "duration": lambda codes: pd.to_timedelta(codes, unit="h"),
    "interval": lambda codes: pd.cut(codes, [-1, 0, 1, 1000]),
    "mixed": lambda codes: [[1, "two", 3.5, True, b"5"][code % 5] for code in codes],
    "lists": lambda codes: [[code] for code in codes.tolist()],
    "unused levels": lambda codes: pd.Categorical(codes, range(-2, codes.max() + 3)),
}
COLUMN_NAMES = [
    *("a/b", "a|b", " a b ", "", ".", "_index", "cell", 0, 1.5, ("x", "y"), None, "twice", "twice"),
    *("qc_counts", "qc_events", "clusters", "kept", "novelty", "latent_time", "highly_variable"),
    *("feature_types", "feature_types", "Ms_low", "fit_alpha"),
]


def column(kind, codes, missing=None):
    values = pd.Series(COLUMN_TYPES[kind](codes))
    return (values if missing is None else values.mask(missing)).array


def add_column(table, name, values):
    names = [*table.columns, name]
    table.insert(len(table.columns), "new column", values)
    table.columns = pd.Index(names, dtype=object, tupleize_cols=False)


def add_odd_arrays(adata):
    points = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    adata.obsm["X_umap"] = pd.DataFrame(points, adata.obs_names)
    adata.obsm["a/table"] = pd.DataFrame({"a/b": pd.Timestamp(0), 1: None}, adata.obs_names)
    adata.obsm["X_sparse"] = sparse.csc_array(points)
    adata.obsm["X_hvae"] = np.full((adata.n_obs, 2), None)
    adata.obsm["X_tsne"] = np.full((adata.n_obs, 2), np.nan)


_DEGENERATE = {
    "an empty cell": lambda x: x[0].fill(0),
    "an empty gene": lambda x: x[:, 0].fill(0),
    "a constant gene": lambda x: x[:, -1].fill(7),
    "a huge count": lambda x: x[-1, -1:].fill(10**9),
    "a cell of one count": lambda x: np.copyto(x[-1], np.arange(x.shape[1]) == 0),
    "identical cells": lambda x: np.copyto(x, x[-1].copy()),
    "mostly identical cells": lambda x: np.copyto(x[3:], x[-1].copy()),
    "identical genes": lambda x: np.copyto(x, x[:, -1:].copy()),
    "only ones": lambda x: np.copyto(x, x > 4),
    "an empty batch": lambda x: x[::2].fill(0),
}
_GROUPINGS = {
    "two": lambda n: n % 2,
    "three": lambda n: n % 3,
    "one": lambda n: 0 * n,
    "a lone cell": lambda n: np.where(n == 1, 2, n % 2),
    "one cell against the rest": lambda n: 1 * (n == 1),
    "pairs": lambda n: n // 2,
}


@st.composite
def odd_cells(draw):
    n_cells = draw(st.sampled_from([40, 33, 61, 41, 50, 30, 12, 10, 3, 1]))
    adata = plain_cells(
        n_cells, draw(st.sampled_from([24, 25, 31, 16, 9, 4, 3, 2, 1])), draw(st.integers(0, 9))
    )
    for name in draw(st.lists(st.sampled_from(list(_DEGENERATE)), max_size=2)):
        for values in (adata.X, adata.layers["spliced"], adata.layers["unspliced"]):
            _DEGENERATE[name](values)
    kinds, rows = st.sampled_from(list(COLUMN_TYPES)), np.arange(n_cells)
    for key, gaps in [("batch", [None]), ("label", [None, rows % 7 == 0, rows > 3])]:
        codes = _GROUPINGS[draw(st.sampled_from(list(_GROUPINGS)))](rows)
        adata.obs[key] = column(draw(kinds), codes, draw(st.sampled_from(gaps)))
    for table in (adata.obs, adata.var):
        rows = np.arange(len(table))
        if draw(st.booleans()):
            table.index = table.index[np.maximum(rows, min(1, len(rows) - 1))]
        table.index.name = draw(st.sampled_from([None, "cell", "label", "a/b", "qc_counts"]))
        for name in draw(st.lists(st.sampled_from(COLUMN_NAMES), max_size=4)):
            gaps = draw(st.sampled_from([None, rows == 0, rows >= 0]))
            add_column(table, name, column(draw(kinds), rows, gaps))
    if draw(st.booleans()):
        add_odd_arrays(adata)
    return adata
