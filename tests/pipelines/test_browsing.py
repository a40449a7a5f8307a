"""What Kedro-Viz and MLflow are given to show."""

import json
import logging
from itertools import pairwise

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellweave.pipeline_registry import register_pipelines
from cellweave.shell.datasets.psi import PSIDataset
from cellweave.shell.datasets.results import HistoryDataset, ReportDataset
from cellweave.shell.mlflow_store import latest_run
from cellweave.shell.tracking import run_name

LAYERS = ["input", "prepared", "model", "results", "cleaned", "reports"]


@pytest.mark.parametrize("name", register_pipelines())
def test_each_layer_follows_from_the_one_before(catalog, name):
    """Kedro-Viz orders layers by what depends on what, and otherwise by the alphabet."""
    pipeline = register_pipelines()[name]
    layer = {
        dataset: LAYERS.index(catalog[dataset]["metadata"]["kedro-viz"]["layer"])
        for dataset in pipeline.datasets() & catalog.keys()
    }
    leads_to = {
        (layer[dataset], layer[later])
        for dataset in layer.keys() & pipeline.all_inputs()
        for later in layer.keys() & pipeline.from_inputs(dataset).all_outputs()
    }
    assert all(earlier <= later for earlier, later in leads_to)
    made = sorted({layer[dataset] for dataset in layer.keys() & pipeline.all_outputs()})
    assert set(pairwise(made)) <= leads_to


def test_a_run_can_be_told_apart_previewed_and_found(run, tracker, output, caplog):
    with caplog.at_level(logging.INFO, "cellweave"):
        run("seed=3")
    assert caplog.messages[-1].endswith(str(output / "index.html"))

    tracked = tracker().get_run(latest_run(output))
    assert {"hvae", "seed=3", "max_steps=40"} <= set(tracked.info.run_name.split())
    groups = {name.split(".")[0] for name in tracked.data.params if "." in name}
    assert groups == {"preprocess", "hvae"}

    maps = ReportDataset(str(output / "hvae" / "report.html")).preview()
    assert [note["text"] for note in maps["layout"]["annotations"]] == [
        *("Before: PCA", "After: cellweave")
    ]
    assert len(maps["data"]) == 4
    curves = HistoryDataset(str(output / "hvae" / "history.csv")).preview()
    names = [trace["name"] for trace in json.loads(json.dumps(curves))["data"]]
    assert names == ["training cells", "held-out cells"]


def test_a_name_holds_the_settings_and_not_the_places():
    typed = {"input": "a/cells.h5ad", "output": "b", "preset": "1", "hvae": {"latent_dim": "5"}}
    name = run_name("hvae", "a/cells.h5ad", "contrastive", typed)
    assert name == "hvae contrastive latent_dim=5 (cells)"
    assert run_name("default", None, None, {}) == "default (demo)"


def test_psi_previews_its_first_cells_and_junctions(tmp_path):
    psi = np.full((9, 2), 0.25, np.float16)
    ad.AnnData(psi, var=pd.DataFrame(index=["j1", "j2"])).write_h5ad(tmp_path / "psi.h5ad")
    table = PSIDataset(str(tmp_path / "psi.h5ad")).preview()
    assert table["columns"][1:] == ["j1", "j2"]
    assert table["data"] == [[str(cell), "0.25", "0.25"] for cell in range(5)]
