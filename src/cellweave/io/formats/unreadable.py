"""What to tell the user about a file that cannot be read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anndata import OldFormatWarning

from cellweave.core.errors import InputError

_FROM_R = "Save it from R as h5ad, with anndataR, zellkonverter or sceasy."
_FOREIGN = {
    (".rds", ".rda", ".rdata", ".robj", ".qs"): f"an R object. {_FROM_R}",
    (".h5seurat",): "an h5Seurat file. Convert it with SeuratDisk::Convert(dest = 'h5ad').",
    (".xlsx", ".xls", ".ods"): "a workbook. Save a table as CSV, and counts as h5ad.",
    (".bam", ".sam", ".cram", ".fastq", ".fq"): (
        "sequencing reads. Count them first, with Cell Ranger, STARsolo or velocyto."
    ),
    (".zip", ".tar", ".tgz"): "an archive. Unpack it, and give the folder.",
    (".cloupe",): "a Loupe file. Give Cell Ranger's filtered_feature_bc_matrix instead.",
}


def ending(path: Path) -> str:
    """The suffix in lower case, looking past ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def require_usable(path: Path) -> None:
    """Refuse a path that is missing, empty, or by its name of a kind that is never read."""
    with reading(path, "a file or folder"):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            return
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Copy or download it again.")
    for endings, remark in _FOREIGN.items():
        if ending(path) in endings:
            raise InputError(f"{path} cannot be read, as it is {remark}")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises about a damaged file into one message."""
    try:
        # Old layouts and repeated names only warn, and both are handled.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            warnings.simplefilter("ignore", OldFormatWarning)
            yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(
            f"{path} does not fit in this machine's memory. Use fewer cells, or more memory."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} holds text that is not UTF-8. Save it as that.") from None
    except Exception as error:
        # anndata names the unreadable element in a note.
        cause = " ".join([str(error), *getattr(error, "__notes__", [])]).rstrip(".")
        raise InputError(
            f"{path} cannot be read as {kind}: {cause}. "
            "Check that it is complete and readable, or save it again."
        ) from None


@contextmanager
def blamed_on(source: object) -> Iterator[None]:
    """Say which file or sample an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
