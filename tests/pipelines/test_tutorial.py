import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy.io import mmwrite

from cellweave.methods.compare.simulation import CHANGED, simulate_study


def write_cell_ranger(cells, folder):
    folder.mkdir(parents=True)
    mmwrite(folder / "matrix.mtx", cells.X.T)
    (folder / "barcodes.tsv").write_text("".join(f"{name}-1\n" for name in cells.obs_names))
    lines = (f"ID{gene}\t{gene}\tGene Expression\n" for gene in cells.var_names)
    (folder / "features.tsv").write_text("".join(lines))


@pytest.mark.slow
def test_the_tutorials_commands_find_the_planted_changes(project, store, tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (project / "docs/tutorial.md").read_text(), re.S)
    sheet = blocks[0][1]
    (tmp_path / "samples.csv").write_text(sheet)
    study = simulate_study(4, 150)
    for (_, cells), path in zip(
        study.obs.groupby("batch"), pd.read_csv(io.StringIO(sheet))["path"], strict=True
    ):
        write_cell_ranger(study[cells.index], tmp_path / path / "filtered_feature_bc_matrix")

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MLFLOW_TRACKING_URI": store, "MPLBACKEND": "agg"}
    for language, text in blocks[1:]:
        command = ["bash" if language == "sh" else sys.executable, "-c", text]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    genes = pd.read_csv(tmp_path / "results/compare/genes.csv").query("fdr < 0.05")["gene"]
    is_planted = genes.isin(study.var_names[:CHANGED])
    assert is_planted.sum() > CHANGED / 2 and is_planted.mean() > 0.7
