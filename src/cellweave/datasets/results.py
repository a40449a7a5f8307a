"""The file formats of results, with previews for Kedro-Viz. None of them needs pickle."""

import json
import re
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import anndata as ad
import numpy as np
import pandas as pd
from numpy.lib.npyio import NpzFile

from cellweave.datasets.base import ResultDataset
from cellweave.datasets.previews import JSONPreview, PlotlyPreview, TablePreview
from cellweave.errors import InputError
from cellweave.inputs.formats.h5ad import read_h5ad, write_h5ad, write_with_counts
from cellweave.inputs.record import Arrays
from cellweave.training.checkpoint import Checkpoint

_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]")


def read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, NpzFile(file) as arrays:
            return dict(arrays)
    except (BadZipFile, EOFError, ValueError) as error:
        raise InputError(f"{path} cannot be read as plain NumPy arrays: {error}") from None


class H5adDataset(ResultDataset[ad.AnnData]):
    def _read(self, path: Path) -> ad.AnnData:
        return read_h5ad(path)

    def _write(self, data: ad.AnnData, path: Path) -> None:
        write_h5ad(data, path)

    def _is_empty(self, data: ad.AnnData) -> bool:
        return data.n_obs == 0

    def preview(self) -> TablePreview:
        cells = ad.read_h5ad(self.path, backed="r")
        cells.file.close()
        return TablePreview(cells.obs.head().astype(str).reset_index().to_dict("split"))


class QueryDataset(H5adDataset):
    def _write(self, data: ad.AnnData, path: Path) -> None:
        write_with_counts(data, path)


class NpzDataset(ResultDataset[Arrays]):
    def _read(self, path: Path) -> Arrays:
        return read_npz(path)

    def _write(self, data: Arrays, path: Path) -> None:
        np.savez(path, allow_pickle=False, **data)

    def preview(self) -> JSONPreview:
        arrays = self.load().items()
        return JSONPreview(json.dumps({name: f"{a.dtype} {a.shape}" for name, a in arrays}))


class CheckpointDataset(ResultDataset[Checkpoint]):
    def _read(self, path: Path) -> Checkpoint:
        return Checkpoint.read(path)

    def _write(self, data: Checkpoint, path: Path) -> None:
        path.write_bytes(data.to_bytes())

    def preview(self) -> JSONPreview:
        return JSONPreview(json.dumps(self.load().metadata["params"]))


class ReportDataset(ResultDataset[str]):
    def _read(self, path: Path) -> str:
        return path.read_text(encoding="utf-8")

    def _write(self, data: str, path: Path) -> None:
        path.write_text(data, encoding="utf-8")

    def preview(self) -> PlotlyPreview:
        from cellweave.report.reading import first_figure

        return _figure_preview(first_figure(self.load()))


class MetricsDataset(ResultDataset[dict[str, Any]]):
    def _read(self, path: Path) -> dict[str, Any]:
        return json.loads(path.read_text(encoding="utf-8"))

    def _write(self, data: dict[str, Any], path: Path) -> None:
        path.write_text(json.dumps(data, indent=2, allow_nan=False), encoding="utf-8")

    def preview(self) -> JSONPreview:
        return JSONPreview(json.dumps(self.load()))


class TableDataset(ResultDataset[pd.DataFrame]):
    def _read(self, path: Path) -> pd.DataFrame:
        return pd.read_csv(path)

    def _write(self, data: pd.DataFrame, path: Path) -> None:
        data.map(_not_a_formula).to_csv(path, index=False)

    def preview(self) -> TablePreview:
        return TablePreview(self.load().head().astype(str).to_dict("split"))


class OptionalTableDataset(TableDataset):
    def _is_empty(self, data: pd.DataFrame) -> bool:
        return data.empty


class HistoryDataset(TableDataset):
    """Loss terms by ``step``, which tracking turns into curves."""

    def preview(self) -> PlotlyPreview:  # type: ignore[override]
        from cellweave.report.figures import training_curves

        figure = training_curves(self.load(), {"loss": "Total loss"})
        return _figure_preview(json.loads(figure.to_json()))


def _figure_preview(figure: dict[str, Any]) -> PlotlyPreview:
    """Kedro-Viz chooses the size."""
    figure["layout"].pop("height", None)
    return PlotlyPreview(figure)


def _not_a_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula and not _NUMBER.fullmatch(value) else value
