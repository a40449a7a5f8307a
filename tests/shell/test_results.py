import anndata as ad
import numpy as np
import pandas as pd
import pytest
from kedro.io import DatasetError

from cellweave.shell.datasets.results import H5adDataset, NpzDataset, TableDataset


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path):
    dataset = NpzDataset(str(tmp_path / "embedding.npz"))
    dataset.save({"names": np.array(["a", "é"])})
    with pytest.raises(DatasetError, match="pickle"):
        dataset.save({"fine": np.ones(3), "names": np.array([object()])})
    assert dataset.load()["names"].tolist() == ["a", "é"]
    assert [path.name for path in tmp_path.iterdir()] == ["embedding.npz"]


def test_text_does_not_become_a_formula(tmp_path):
    dataset = TableDataset(str(tmp_path / "table.csv"))
    dataset.save(pd.DataFrame({"cell": ["=1+1", "AAAC-1"], "value": [-1, 2]}))
    assert dataset.path.read_text().split() == ["cell,value", "'=1+1,-1", "AAAC-1,2"]
    assert dataset.preview()["data"] == [["=1+1", "-1"], ["AAAC-1", "2"]]


def test_nullable_strings_are_written(tmp_path):
    obs = pd.DataFrame({"donor": pd.array(["a", None], dtype="string")}, index=["x", "y"])
    dataset = H5adDataset(str(tmp_path / "cells.h5ad"))
    dataset.save(ad.AnnData(np.ones((2, 2)), obs))
    assert dataset.load().obs["donor"].isna().tolist() == [False, True]
    assert dataset.preview()["data"][0] == ["x", "a"]
