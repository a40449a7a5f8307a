"""The seed alone decides the results, and a run is tracked whatever its parameters."""

import hashlib
import io
import os
import re
import subprocess
import sys
from dataclasses import is_dataclass
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mlflow import MlflowClient
from scipy import sparse

from cellweave.shell.tracking import tracked_run
from tests.oddities import MODELS, plain_cells, run_and_predict


def digests(names):
    """Of every result for cells: embeddings, posterior draws, clusters and maps."""
    found = {}
    for name in names:
        split = {"preprocess": {"query_fraction": 0.2}}
        results = run_and_predict(name, plain_cells(), reports=False, **split)
        for key in results.keys() & {f"{name}.cells", f"{name}_predict.cells", "cleanup.cells"}:
            cells = results[key]
            arrays = [pd.util.hash_pandas_object(cells.obs), *cells.obsm.values()]
            arrays += [cells.layers["velocity"]] if name == "velocity" else []
            found[key] = hashlib.sha256(b"".join(np.array(a).tobytes() for a in arrays)).hexdigest()
    return sorted(found.items())


@pytest.mark.slow
def test_another_process_and_another_order_of_pipelines_give_the_same_bits(project):
    script = f"from {__name__} import *; print(digests(reversed(MODELS)))"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project, env=environment)
    ours = digests(MODELS)
    assert len(ours) == 9
    assert printed.decode().splitlines()[-1] == str(ours)


def test_a_long_parameter_becomes_an_artifact_and_its_hash(store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    params = {"markers": [f"GENE{n}" for n in range(2000)], "input": "é" * 10_000}
    with tracked_run(tmp_path, "long", params, []) as run:
        pass
    client = MlflowClient(store)
    tracked = client.get_run(run.id)
    assert tracked.info.status == "FINISHED"
    for name, value in params.items():
        client.download_artifacts(run.id, f"parameters/{name}.txt", str(tmp_path))
        kept = (tmp_path / "parameters" / f"{name}.txt").read_bytes()
        assert kept == str(value).encode()
        assert hashlib.sha256(kept).hexdigest() in tracked.data.params[name]


def test_the_catalog_copies_nothing_between_nodes(catalog):
    modes = {k: v.get("copy_mode") for k, v in catalog.items() if v["type"] == "MemoryDataset"}
    assert modes["{pipeline}.{thing}"] == "assign"
    assert set(modes.values()) == {"assign"}


@pytest.mark.parametrize("name", MODELS)
def test_no_node_changes_its_inputs_or_opens_a_file(name, project):
    def checked(node, inputs):
        before, opened, io_open = digest(inputs), [], io.open
        with patch(
            "io.open",
            side_effect=lambda file, *a, **k: opened.append(file) or io_open(file, *a, **k),
        ):
            outputs = node.run(inputs)
        assert digest(inputs) == before, node.name
        assert not [file for file in opened if re.search(r"markers|\.(h5ad|npz|csv)$", str(file))]
        return outputs

    assert f"{name}.report" in run_and_predict(name, plain_cells(), runner=checked)


def digest(value):
    if isinstance(value, dict):
        return {key: digest(part) for key, part in value.items()}
    if isinstance(value, AnnData):
        slots = [
            value.obs,
            value.var,
            *map(dict, (value.uns, value.obsm, value.obsp, value.layers)),
        ]
        return list(map(digest, slots))
    if sparse.issparse(value):
        return digest(value.toarray())
    if isinstance(value, pd.DataFrame):
        return value.to_csv()
    return digest(vars(value)) if is_dataclass(value) else joblib.hash(value)
