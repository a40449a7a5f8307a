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

from cellweave.core.errors import InputError
from cellweave.data.counts import find_counts
from cellweave.data.record import Arrays, assemble, record_of
from cellweave.io.checkpoint import Checkpoint
from cellweave.io.formats.h5ad import read_h5ad, write_h5ad, write_with_counts
from cellweave.io.reading import input_files, read_counts
from cellweave.shell.datasets.base import ResultDataset
from cellweave.shell.datasets.previews import JSONPreview, PlotlyPreview, TablePreview
from cellweave.shell.provenance import Provenance, sha256_of

# Text, even where they look like numbers or missing values.
_NAME_COLUMNS = "cell batch cluster label best_label group gene symbol event junction".split()
_NAME_COLUMNS += "name evidence sample condition pair doubt set untested fate alternative".split()
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]")


def read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, NpzFile(file) as arrays:
            return dict(arrays)
    except (BadZipFile, EOFError, ValueError) as error:
        raise InputError(f"{path} cannot be read as plain NumPy arrays: {error}") from None


def read_table(path: Path) -> pd.DataFrame:
    names = dict.fromkeys(_NAME_COLUMNS, str)
    table = pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])
    return table.fillna(dict.fromkeys(names, "")).map(_as_typed)


def read_with_counts(path: Path) -> ad.AnnData:
    """A run's cells. Counts that were streamed, and so not stored, come from that run's input."""
    cells = read_h5ad(path)
    if not {"input_rows", "counts_slot"} <= set(record := record_of(cells)):
        return cells
    origin = Provenance.read(path.parent)
    source = Path(str(origin.input))
    if not source.exists() or sha256_of(input_files(source)) != origin.input_sha256:
        raise InputError(
            f"The counts of {path} are in {source}, which has moved or changed. Put it "
            f"back, or run {path.parent.name} again."
        )
    counts = find_counts(read_counts(source), record["counts_slot"], check=False).matrix
    kept = np.isin(np.arange(counts.shape[0]), record.pop("input_rows"))
    return assemble(counts[kept], cells.obs, cells.var, dict(cells.obsm), record)


class H5adDataset(ResultDataset[ad.AnnData]):
    def __init__(self, filepath: str, *, compressed: bool = False, **options: Any) -> None:
        super().__init__(filepath, **options)
        self._compressed = compressed

    def _read(self, path: Path) -> ad.AnnData:
        return read_with_counts(path) if self.is_run_input else read_h5ad(path)

    def _write(self, data: ad.AnnData, path: Path) -> None:
        write_h5ad(data, path, compressed=self._compressed)

    def preview(self) -> TablePreview:
        if self.was_empty():
            return TablePreview(pd.DataFrame({"cells": [0]}).to_dict("split"))
        cells = ad.read_h5ad(self.path, backed="r")
        cells.file.close()
        return TablePreview(cells.obs.head().astype(str).reset_index().to_dict("split"))


class QueryDataset(H5adDataset):
    def _empty(self) -> ad.AnnData:
        return ad.AnnData()

    def _is_empty(self, data: ad.AnnData) -> bool:
        return data.n_obs == 0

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


class JsonDataset(ResultDataset[dict[str, Any]]):
    def _read(self, path: Path) -> dict[str, Any]:
        return json.loads(path.read_text(encoding="utf-8"))

    def _write(self, data: dict[str, Any], path: Path) -> None:
        path.write_text(json.dumps(data, indent=2, allow_nan=False), encoding="utf-8")

    def preview(self) -> JSONPreview:
        return JSONPreview(json.dumps(self.load()))


class MetricsDataset(JsonDataset):
    """Its numbers and texts also go to MLflow."""


class TableDataset(ResultDataset[pd.DataFrame]):
    def _read(self, path: Path) -> pd.DataFrame:
        return read_table(path)

    def _write(self, data: pd.DataFrame, path: Path) -> None:
        data.map(_not_a_formula).to_csv(path, index=False)

    def preview(self) -> TablePreview:
        return TablePreview(self.load().head().astype(str).to_dict("split"))


class OptionalTableDataset(TableDataset):
    def _empty(self) -> pd.DataFrame:
        return pd.DataFrame()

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


def _as_typed(value: Any) -> Any:
    is_escaped = isinstance(value, str) and value[1:] and _not_a_formula(value[1:]) == value
    return value[1:] if is_escaped else value


def _not_a_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula and not _NUMBER.fullmatch(value) else value
