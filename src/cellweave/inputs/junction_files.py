"""Opening junction counts in whichever form the user has them."""

from pathlib import Path

from anndata import AnnData

from cellweave.errors import InputError
from cellweave.inputs.junction_events import JunctionFilters, group_into_events
from cellweave.inputs.junction_folders import read_cell_folder
from cellweave.inputs.junction_hdf5 import read_hdf5
from cellweave.inputs.junction_solo import find_solo_matrix, read_solo

__all__ = ["JunctionFilters", "group_into_events", "read_junctions"]


def read_junctions(path: Path, counts_layer: str | None = None) -> AnnData:
    """Checked junction reads in X, from an h5ad, an h5mu, STARsolo's output or per-cell files.

    Aligner output comes unfiltered and without events: see ``group_into_events``.
    """
    path = Path(path)
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_dir():
            return read_hdf5(path, counts_layer)
        if counts_layer not in (None, "X"):
            raise InputError(
                f"{path} is a folder, so it has no layer {counts_layer!r}. Unset counts_layer."
            )
        solo = find_solo_matrix(path)
        return read_solo(solo) if solo else read_cell_folder(path)
    except MemoryError:
        raise InputError(f"{path} does not fit in this machine's memory.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}.") from None
