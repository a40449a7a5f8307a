"""Writing ``<output>/cells.h5ad`` and ``explore.html`` from all that the folder holds."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset

from cellweave.data.columns import in_natural_order
from cellweave.data.joining import join_results
from cellweave.data.large.streamed import StreamedCounts
from cellweave.data.record import record_of
from cellweave.data.stamp import stamp_of
from cellweave.io.atomic import replacing
from cellweave.io.formats.h5ad import append_counts, read_without_counts, write_h5ad
from cellweave.io.tables.names import read_cluster_names
from cellweave.shell.datasets.results import read_npz, read_table, read_with_counts
from cellweave.shell.index import update_index
from cellweave.shell.output_folder import results_in
from cellweave.shell.provenance import OUTDATED, WORK, Provenance
from cellweave.shell.summaries import CELLS, EXPLORE, record_summary

logger = logging.getLogger(__name__)

# The first of these in a folder gives the counts, and keeps its results' plain names.
_FIRST = [
    *("cleanup", "cleanup_supervised", "cleanup_hvae_predict", "cleanup_supervised_predict"),
    *("hvae", "supervised", "preprocess", "hvae_predict", "supervised_predict"),
]
_INPUT = "input_sha256"


@contextmanager
def summarising(output: Path, streamed: list[StreamedCounts]) -> Iterator[None]:
    """Write them once the block has published its results. Those matter more, so a fault warns."""
    yield
    try:
        _summarise(output, streamed)
    except Exception as error:
        logger.warning("%s could not be joined: %r", output / CELLS, error)
    finally:
        for name in (CELLS, EXPLORE):
            (output / WORK / name).unlink(missing_ok=True)
    update_index(output, output / OUTDATED)


def _summarise(output: Path, streamed: list[StreamedCounts]) -> None:
    records = {n: r for n, r in results_in(output).items() if (output / n / CELLS).exists()}
    if not records:
        return
    first, *others = sorted(records, key=lambda name: ([*_FIRST, name].index(name), name))
    cells = read_without_counts(output / first / CELLS)
    for name in others:
        if name not in records[first].fingerprints:
            join_results(cells, read_without_counts(output / name / CELLS), name)
    is_cleaned = first.startswith("cleanup") and "cluster_name" in cells.obs
    if is_cleaned:
        _apply_names(cells, output / "rename" / "names.csv")
    cells.uns[_INPUT] = records[first].input_sha256 or ""

    with replacing(joined := output / WORK / f"joined.{CELLS}") as temporary:
        _write(cells, temporary, output / first / CELLS, streamed)
    try:
        if is_cleaned:
            page = _explore(cells, joined, output / first, records[first])
            with replacing(staged := output / WORK / EXPLORE) as temporary:
                temporary.write_text(page, encoding="utf-8", errors="replace")
            _publish(staged, output / EXPLORE)
        _publish(joined, output / CELLS)
    finally:
        joined.unlink(missing_ok=True)


def _publish(staged: Path, path: Path) -> None:
    if path.exists() or path.is_symlink():
        logger.warning("%s is yours, so cellweave's is not written. Change output to get it.", path)
    else:
        record_summary(staged.replace(path))
        logger.info("All results together: %s", path)


def _apply_names(cells: AnnData, path: Path) -> None:
    """The user's corrections. Scanpy's plots follow the order of the categories."""
    clusters = cells.obs["clusters"].astype(str)
    if path.exists() and (table := read_cluster_names(path)).stamp == stamp_of(clusters.to_numpy()):
        cells.obs["cluster_name"] = pd.Categorical(clusters.map(table.names))
    for name in cells.obs.select_dtypes("category").filter(regex="^(coarse_|fine_)?clusters$"):
        cells.obs[name] = cells.obs[name].cat.reorder_categories(
            in_natural_order(cells.obs[name].cat.categories)
        )


def _write(cells: AnnData, path: Path, source: Path, streamed: list[StreamedCounts]) -> None:
    """Stored counts are copied as they lie. ``source`` has none if they were streamed."""
    if (rows := record_of(cells).get("input_rows")) is not None:
        earlier = source.parents[1] / WORK / CELLS
        if not _holds(earlier, cells):
            held = (c for c in streamed if np.array_equal(c.rows, rows) and c.shape == cells.shape)
            counts = next(held, None) or read_with_counts(source).X
            write_h5ad(cells, path, counts.nnz * (4 + counts.dtype.itemsize))
            append_counts(counts, path)
            return
        source = earlier
    write_h5ad(cells, path, source.stat().st_size)
    with h5py.File(source, "r") as given, h5py.File(path, "r+") as file:
        if "X" in given:
            given.copy("X", file)


def _holds(path: Path, cells: AnnData) -> bool:
    """Whether an earlier joined file has these cells' counts."""
    if not path.exists():
        return False
    with h5py.File(path, "r") as file:
        earlier = AnnData(uns=read_elem(file["uns"]))
    was, now = record_of(earlier), record_of(cells)
    return (
        earlier.uns[_INPUT] == cells.uns[_INPUT]
        and was.get("counts_slot") == now.get("counts_slot")
        and np.array_equal(was.get("input_rows", []), now["input_rows"])
    )


def _explore(cells: AnnData, joined: Path, cleanup: Path, record: Provenance) -> str:
    from cellweave.report.explore import render_explorer

    arrays = read_npz(cleanup / "confidence.npz")
    samples, markers = arrays.get("samples", arrays["batches"]), read_table(cleanup / "markers.csv")
    with h5py.File(joined, "r") as file:
        counts = sparse_dataset(file["X"]) if "counts_slot" in record_of(cells) else None
        return render_explorer(cells, counts, samples, markers, record.input)
