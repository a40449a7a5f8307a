"""A folder of junction tables, one for each cell, as one matrix."""

import re
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_shape
from cellweave.data.count_checks import empty_droplet_limit
from cellweave.data.junctions.checks import LARGEST_COUNT
from cellweave.data.record import assemble
from cellweave.io.junctions.tables import STAR, describe_introns, holds_junctions, read_table

# A file named like this must be a table of junctions; any other is judged by its first lines.
_ENDING = re.compile(r"([._-]?SJ\.out\.tab|(\.bam)?\.junc(s|swbarcodes)?)(\.gz)?$", re.IGNORECASE)
# Hidden files, backups, and STAR's working folders, which hold an SJ.out.tab of the first pass.
_IGNORED = re.compile(r"^\.|^__MACOSX$|~$|\.bak$|_STAR(pass1|genome|tmp)$")


class _Introns:
    """Numbers the introns as they are met, and remembers their strands."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, int, int], int] = {}
        self._on_strand: dict[str, set[int]] = {"+": set(), "-": set()}

    def add(self, rows: pd.DataFrame) -> np.ndarray:
        keys = zip(*(rows[name].tolist() for name in ("chrom", "start", "end")), strict=True)
        numbers = np.array([self._numbers.setdefault(key, len(self._numbers)) for key in keys])
        for strand, seen in self._on_strand.items():
            seen.update(numbers[(rows["strand"] == strand).to_numpy()].tolist())
        return numbers

    def table(self) -> pd.DataFrame:
        """The introns in genomic order, indexed by their numbers."""
        table = pd.DataFrame(list(self._numbers), columns=["chrom", "start", "end"])
        plus, minus = (table.index.isin(self._on_strand[strand]) for strand in "+-")
        table["strand"] = np.select([plus & ~minus, minus & ~plus], ["+", "-"], ".")
        return table.sort_values(["chrom", "start", "end"])


def read_cell_folder(folder: Path) -> AnnData:
    files, others = _find_files(folder)
    introns, blocks, cells, empty = _Introns(), [], [], []
    tools: dict[str, Path] = {}
    n_droplets = 0
    for name, path in _cell_names(folder, files).items():
        if (table := read_table(path)) is None:
            names, block = [name], sparse.csr_matrix((1, 1), dtype=np.int32)
            empty.append(name)
        else:
            tools.setdefault(table.tool, path)
            if len(tools) > 1:
                found = " and ".join(f"{file} is from {tool}" for tool, file in tools.items())
                raise InputError(f"The formats are mixed: {found}. Keep one tool's files.")
            names, block = _count(path, name, table.rows, introns)
            totals = np.asarray(block.sum(1)).ravel()
            if (limit := empty_droplet_limit(totals)) is not None:
                n_droplets += int(np.sum(totals <= limit))
                names, block = list(compress(names, totals > limit)), block.tocsr()[totals > limit]
        blocks.append(block)
        cells += [(cell, path.relative_to(folder).as_posix()) for cell in names]
    if not tools:
        raise InputError(f"The files in {folder} are empty: {listing(f.name for f in files)}.")

    var = introns.table()
    require_shape(len(cells), len(var), folder)
    _check_chromosomes(folder, set(var["chrom"]))
    (tool,) = tools
    notes = [f"Read {len(cells):,} cells and {len(var):,} junctions from {tool} files."]
    for applies, note in [
        (tool == STAR, "Only uniquely mapped reads are counted."),
        (len(cells) > len(files), "Files with several barcodes gave a cell for every barcode."),
        (
            n_droplets,
            f"{n_droplets:,} barcodes with very few reads are empty droplets, and left out.",
        ),
        (empty, f"The files of these cells list no junctions: {listing(empty)}."),
        (others, f"Passed over, as they hold no junctions: {listing(others)}."),
    ]:
        if applies:
            notes.append(note)
    obs = pd.DataFrame(cells, columns=["cell", "file"]).set_index("cell").rename_axis(None)
    counts = _stack(blocks, var.index.to_numpy())
    return assemble(counts, obs, describe_introns(var), {}, {"notes": notes})


def _find_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The junction tables in a folder and its subfolders, and the names of the other files."""
    files, others = [], []
    for entry in _entries(folder):
        for path in _entries(entry) if entry.is_dir() else [entry]:
            if path.name.endswith("Solo.out"):
                raise InputError(f"{path} is a STARsolo run, not one cell. Give it as the input.")
            if _ENDING.search(path.name) or (path.is_file() and holds_junctions(path)):
                files.append(path)
            else:
                others.append(path.relative_to(folder).as_posix())
    if not files:
        found = f"It holds {listing(others)}." if others else "It is empty."
        raise InputError(
            f"{folder} has no STAR SJ.out.tab, regtools or LeafCutter files, and no STARsolo SJ "
            f"matrix. {found}"
        )
    return files, others


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _IGNORED.search(path.name))


def _cell_names(folder: Path, files: list[Path]) -> dict[str, Path]:
    siblings = Counter(path.parent for path in files)
    named: dict[str, Path] = {}
    for path in files:
        name, known = _ENDING.subn("", path.name)
        name = name if known else Path(name.removesuffix(".gz")).stem
        if not name or (path.parent != folder and siblings[path.parent] == 1):
            name = path.parent.absolute().name
        elif path.parent != folder and len(siblings) > 1:
            name = f"{path.parent.name}_{name}"
        if named.setdefault(name, path) != path:
            raise InputError(f"{named[name]} and {path} are both cell {name!r}. Keep one of them.")
    return named


def _count(
    path: Path, name: str, rows: pd.DataFrame, introns: _Introns
) -> tuple[list[str], sparse.csr_matrix]:
    """A file's cells and their reads, summed where an intron is listed for several strands."""
    names, cell = [name], np.zeros(len(rows), dtype=int)
    if "barcode" in rows:
        cell, barcodes = pd.factorize(rows["barcode"], sort=True)
        names = [f"{name}_{barcode}" for barcode in barcodes]
    block = sparse.csr_matrix((rows["reads"].to_numpy(), (cell, introns.add(rows))))
    if block.data.max() > LARGEST_COUNT:
        raise InputError(f"{path} gives a junction more than {LARGEST_COUNT:,} reads.")
    block.eliminate_zeros()
    return names, block.astype(np.int32)


def _stack(blocks: list[sparse.csr_matrix], order: np.ndarray) -> sparse.csr_matrix:
    """Stack the blocks, with the introns in ``order``."""
    column = np.argsort(order).astype(np.int32)
    for block in blocks:
        block.resize(block.shape[0], len(order))
        block.indices[:] = column[block.indices]
    counts = sparse.vstack(blocks, format="csr")
    counts.sort_indices()
    return counts


def _check_chromosomes(folder: Path, names: set[str]) -> None:
    if twice := sorted(name for name in names if f"chr{name}" in names):
        raise InputError(
            f"The files in {folder} name a chromosome both {twice[0]!r} and 'chr{twice[0]}'. "
            "Align all cells to one reference."
        )
