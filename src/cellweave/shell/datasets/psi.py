"""PSI of every cell and junction, which is written without being held."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd

from cellweave.data.record import assemble
from cellweave.io.formats.h5ad import DENSE, write_h5ad
from cellweave.shell.datasets.base import ResultDataset
from cellweave.shell.datasets.previews import TablePreview


@dataclass(frozen=True)
class PSI:
    obs: pd.DataFrame
    var: pd.DataFrame
    # Decoded and posterior values of consecutive cells; None if they are not wanted.
    chunks: Iterator[tuple[np.ndarray, np.ndarray]] | None


class PSIDataset(ResultDataset[PSI | ad.AnnData]):
    """Takes ``PSI``, and gives an AnnData with decoded PSI in X and a layer ``posterior``."""

    def _read(self, path: Path) -> ad.AnnData:
        return ad.read_h5ad(path)

    def _write(self, data: PSI, path: Path) -> None:
        frame, start = assemble(None, data.obs, data.var, {}, {}), 0
        write_h5ad(frame, path, spare_bytes=4 * frame.n_obs * frame.n_vars)
        with h5py.File(path, "r+") as file:
            tables = [
                file.create_dataset(n, frame.shape, np.float16) for n in ("X", "layers/posterior")
            ]
            for table in tables:
                table.attrs.update(DENSE)
            for chunk in data.chunks or ():
                for table, values in zip(tables, chunk, strict=True):
                    table[start : start + len(values)] = values.astype(np.float16)
                start += len(chunk[0])

    def _empty(self) -> ad.AnnData:
        return ad.AnnData()

    def _is_empty(self, data: PSI) -> bool:
        return data.chunks is None

    def preview(self) -> TablePreview:
        with closing((psi := ad.read_h5ad(self.path, backed="r")).file):
            corner = pd.DataFrame(psi.X[:5, :8], psi.obs_names[:5], psi.var_names[:8])
        return TablePreview(corner.map("{:.2f}".format).reset_index().to_dict("split"))
