"""The seed alone decides the results, and a run is tracked whatever its parameters."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import yaml
from mlflow import MlflowClient

from cellweave.hooks.tracking import tracked_run
from tests.oddities import MODELS, plain_cells, run_and_predict


def digests(names):
    """Of every result for cells: embeddings, posterior draws, clusters and maps."""
    found = {}
    for name in names:
        split = {"preprocess": {"query_fraction": 0.2}}
        results = run_and_predict(name, plain_cells(), reports=False, **split)
        for key in results.keys() & {f"{name}_cells", f"{name}_predict_cells", "cleanup_cells"}:
            cells = results[key]
            arrays = [pd.util.hash_pandas_object(cells.obs), *cells.obsm.values()]
            arrays += [cells.layers["velocity"]] if name == "velocity" else []
            found[key] = hashlib.sha256(b"".join(np.array(a).tobytes() for a in arrays)).hexdigest()
    return sorted(found.items())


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


def test_the_catalog_copies_nothing_between_nodes(project):
    catalog = yaml.safe_load((project / "conf" / "base" / "catalog.yml").read_text())
    entries = {name: entry for name, entry in catalog.items() if not name.startswith("_")}
    modes = {k: v.get("copy_mode") for k, v in entries.items() if v["type"] == "MemoryDataset"}
    assert modes["{in_memory}"] == "assign"
    assert set(modes.values()) == {"assign"}
