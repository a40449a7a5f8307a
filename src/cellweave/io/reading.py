"""Opening gene counts in whichever form the user has them."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anndata import AnnData

from cellweave.core import limits
from cellweave.core.errors import InputError, listing
from cellweave.data.counts import as_csr
from cellweave.data.gene_identity import is_transposed
from cellweave.data.large.stored import set_aside
from cellweave.data.large.streamed import StreamedCounts
from cellweave.data.record import RECORD, assemble, notes_of, record_of
from cellweave.io.formats.aggregated import add_samples, aggregation_file
from cellweave.io.formats.choosing import FORMATS, holds_counts, is_split, preference, read_form
from cellweave.io.formats.dense_table import is_count_table
from cellweave.io.formats.mtx import companions, read_barcodes
from cellweave.io.formats.unreadable import ending, require_usable
from cellweave.io.samples.folders import FolderContents, find_samples, is_raw, looks_incomplete
from cellweave.io.samples.merging import layer_names
from cellweave.io.samples.reader import SampleReader
from cellweave.io.samples.sheets import is_sheet, read_sheet
from cellweave.io.samples.slots import with_same_counts, with_same_layers
from cellweave.io.tables.cell_table import join_cell_table, read_cell_table


def read(
    path: str | Path, cell_table: str | Path | None = None, *, spliced: bool = False
) -> AnnData:
    """Gene counts as the pipelines read them, from any of the formats in docs/formats.md."""
    adata = read_counts(Path(path), spliced=spliced)
    if spliced:  # other tools take these layers next
        for name, layer in adata.layers.items():
            adata.layers[name] = layer.to_memory() if isinstance(layer, StreamedCounts) else layer
    if cell_table is None:
        return adata
    return join_cell_table(adata, read_cell_table(Path(cell_table)))


def read_counts(path: Path, *, spliced: bool = False) -> AnnData:
    """One sample, or those of a sheet or folder, with notes in ``uns["cellweave"]``.

    With ``spliced``, STARsolo's and velocyto's output gives layers ``spliced`` and ``unspliced``.
    """
    return _GeneReader(spliced).read(Path(path))


def input_files(path: Path) -> list[Path]:
    """Every file or folder that reading ``path`` may open."""
    path = Path(path)
    require_usable(path)
    paths = [path, *read_sheet(path).paths.values()] if is_sheet(path) else [path]
    beside = [file for p in paths if ending(p) == ".mtx" for file in companions(p).values()]
    beside += filter(None, (aggregation_file(p) for p in paths if ending(p) in ("", ".h5", ".mtx")))
    return list(dict.fromkeys(paths + beside))


@dataclass(frozen=True)
class _GeneReader(SampleReader):
    spliced: bool
    features = "genes"
    min_shared = 0.5
    unlisted_is_zero = False

    def find(self, folder: Path) -> FolderContents:
        if holds_counts(folder):
            return FolderContents({folder.name: [folder]}, [])
        found = find_samples(folder, holds_counts)
        if not found.samples:
            # Beside another matrix, a table of numbers is more likely one of statistics.
            found = find_samples(folder, is_count_table)
        if not found.samples:
            raise InputError(
                f"{folder} holds no gene counts. Its contents are: "
                f"{listing(path.name for path in found.others)}. Give {FORMATS}."
            )
        if broken := [path.relative_to(folder) for path in found.others if looks_incomplete(path)]:
            raise InputError(
                f"In {folder}, {listing(broken)} should come with a count matrix, and there is "
                "none. Complete or move it, or list the samples to use in a sample sheet."
            )
        for forms in found.samples.values():
            forms.sort(key=partial(preference, spliced=self.spliced))
        return found

    def read_sample(self, forms: list[Path]) -> AnnData:
        path = forms[0]
        adata = read_form(path, spliced=self.spliced)
        if 0 in adata.shape:
            raise InputError(
                f"{path} is empty: {adata.n_obs:,} cells, {adata.n_vars:,} genes. Leave it out."
            )
        if self.spliced and not layer_names(adata) and ending(path) not in (".h5ad", ".zarr"):
            raise InputError(
                f"{path} has no spliced and unspliced counts. Give velocyto's loom file, or the "
                "Solo.out of a STARsolo run with --soloFeatures Gene Velocyto."
            )
        if is_transposed(adata.obs_names, adata.var_names) and not isinstance(
            adata.X, StreamedCounts
        ):
            note = "Its rows are genes and its columns cells, so it was turned."
            adata = AnnData(
                obs=adata.var,
                var=adata.obs,
                layers={k: m.T for k, m in adata.layers.items()},
                uns={RECORD: {"notes": [*notes_of(adata), note]}},
            )
        if ending(path) in (".h5", ".mtx"):
            add_samples(adata, path)
        notes = notes_of(adata)
        called = [form for form in forms if ending(form) == ".mtx" and not is_raw(form)]
        if is_raw(path) and is_split(path) and called:
            # Older versions of STARsolo filter only the Gene matrix.
            adata = adata[adata.obs_names.isin(read_barcodes(called[0]))].copy()
            notes.append(f"Only the barcodes listed in {_short(called[0].parent)} are kept.")
        elif is_raw(path) and ending(path) not in (".h5ad", ".zarr"):
            notes.append("This is a raw matrix, so it may include empty droplets.")
        note = f"Read {adata.n_obs:,} cells and {adata.n_vars:,} features from {_short(path)}."
        adata.uns[RECORD] = {"notes": [note, *notes]}
        return adata

    def waiting(self, sample: AnnData, n_samples: int) -> AnnData:
        """Its counts go to disk if as many again for each sample would be too large to hold."""
        counts = sample.X
        if n_samples == 1 or self.spliced or isinstance(counts, StreamedCounts | None):
            return sample
        if not limits.is_too_large_to_hold(n_samples * 8 * as_csr(counts).nnz):
            return sample
        waiting = assemble(set_aside(counts), sample.obs, sample.var, {}, record_of(sample))
        waiting.layers.update(
            {name: set_aside(sample.layers[name]) for name in layer_names(sample)}
        )
        if sample.raw is not None:
            waiting.raw = AnnData(set_aside(sample.raw.X), var=sample.raw.var)
        return waiting

    def comparable(self, samples: dict[str, AnnData]) -> dict[str, AnnData]:
        return with_same_layers(samples) if self.spliced else with_same_counts(samples)


def _short(path: Path) -> str:
    """A file's name; matrices are all named alike, so theirs comes with its folders."""
    is_generic = ending(path) in ("", ".mtx")
    return "/".join(path.absolute().parts[1:][-3:]) if is_generic else path.name
