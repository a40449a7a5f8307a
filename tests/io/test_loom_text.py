import h5py
import numpy as np
import pytest

import cellweave

LABELS = ["γδ T", "αβ T", "naïve B"]


@pytest.mark.parametrize(
    "stored",
    [
        np.array(LABELS, h5py.string_dtype()),
        np.array([label.encode("ascii", "xmlcharrefreplace") for label in LABELS]),
    ],
    ids=["loom 3", "loom 2"],
)
def test_letters_beyond_ascii_are_kept(tmp_path, stored):
    with h5py.File(tmp_path / "cells.loom", "w") as file:
        file["matrix"] = np.ones((3, 3))
        file["row_attrs/Gene"] = file["col_attrs/CellID"] = file["col_attrs/label"] = stored
        file["col_attrs/depth"], file["col_attrs/map"] = [1, 2, 3], np.zeros((3, 2))
    cells = cellweave.read(tmp_path / "cells.loom")
    assert cells.var_names.tolist() == cells.obs_names.tolist() == LABELS
    assert cells.obs.to_dict("list") == {"label": LABELS, "depth": [1, 2, 3]}
