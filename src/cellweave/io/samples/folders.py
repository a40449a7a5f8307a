"""Finding the samples in a folder, by what is left of each path without the aligner's own words."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from cellweave.core.errors import InputError
from cellweave.io.formats.anndata_stores import is_zarr
from cellweave.io.formats.mtx import companions, name_parts
from cellweave.io.formats.unreadable import ending

_DEPTH = 6
_SPLIT = "per_sample_outs"
_HIDDEN = re.compile(r"\..*|__MACOSX")
# Working files, which hold copies of the matrices.
_NOT_ENTERED = re.compile(r"SC_\w+_CS|analysis|.*_STAR(pass1|genome|tmp)")
_OTHER_SOLO_COUNTS = ("SJ", "Transcript3p")
_TOOL_FOLDER = re.compile(r"outs|per_sample_outs|multi|count|Gene(Full\w*)?|[Vv]elocyto")
_TOOL_WORDS = re.compile(
    r"((sample_)?(filtered|raw)_)?(feature|gene|probe)_bc(_matri(x|ces)(_h5|_mex)?)?"
    r"|^(DGE|counts)_(un)?filtered$|Solo\.out$|(^|[._-])(filtered|unfiltered|raw)(?=[._-]*$)"
)
_RAW = re.compile(r"(^|[._-])(raw|unfiltered)([._-]|$)")
# Parse and kb-python give every sample's matrix the same name.
_VENDORS = re.compile(r"count_matrix|DGE\.|cells_x_genes|quants_mat")
_Name = tuple[str, ...]


@dataclass(frozen=True)
class FolderContents:
    """Each sample's forms, such as filtered and raw, the nearest first; and everything else."""

    samples: dict[str, list[Path]]
    others: list[Path]


def is_raw(path: Path) -> bool:
    """Whether a matrix is named as those are that include empty droplets."""
    # Users keep their downloads, which have prefixes, in folders such as 01_raw.
    is_aligners = ending(path) == ".mtx" and (not name_parts(path)[0] or _VENDORS.match(path.name))
    in_raw_folder = is_aligners and _RAW.search(path.absolute().parent.name)
    return bool(in_raw_folder or _RAW.search(path.name))


def find_samples(folder: Path, is_sample: Callable[[Path], bool]) -> FolderContents:
    entries = list(_walk(folder, is_sample, _DEPTH))
    # Cell Ranger's multi keeps the whole pool beside the samples that it was split into.
    pools = {p.parent for path, found in entries if found for p in path.parents if p.name == _SPLIT}
    pooled = [p for p, found in entries if found and _SPLIT not in p.parts and pools & {*p.parents}]
    names = {
        path: _name(path.relative_to(folder))
        for path, found in entries
        if found and path not in pooled
    }
    owners = {name for path, name in names.items() if not is_raw(path)}
    groups: dict[_Name, list[Path]] = {}
    for path, name in sorted(names.items(), key=lambda item: len(item[1])):
        home = _home(folder, path, names)
        groups.setdefault(home if home in owners else name, []).append(path)

    lists = {
        file
        for path in [*names, *pooled]
        if ending(path) == ".mtx"
        for file in companions(path).values()
    }
    others = [path for path, found in entries if not found and path not in lists] + pooled
    samples: dict[str, list[Path]] = {}
    for name, paths in sorted(groups.items()):
        is_split = any(other != name and other[: len(name)] == name for other in groups)
        if is_split and all(map(is_raw, paths)):
            # The raw matrix of a pool, beside the samples that it was split into.
            others += paths
        elif samples.setdefault(key := "_".join(name) or folder.resolve().name, paths) != paths:
            raise InputError(
                f"{samples[key][0]} and {paths[0]} are both sample {key!r}. Rename one of them."
            )
    return FolderContents(samples, others)


def looks_incomplete(path: Path) -> bool:
    """Whether something that holds no matrix has what lies beside one."""
    if not path.is_dir():
        return bool(re.search(r"barcodes\.tsv(\.gz)?$", path.name))
    return _is_entered(path) and ((path / "outs").is_dir() or any(path.glob("*barcodes.tsv*")))


def _home(folder: Path, path: Path, samples: Collection[Path]) -> _Name | None:
    """The sample that a matrix is another form of, by lying in an aligner's folder of it."""
    folders = path.relative_to(folder).parts[:-1]
    for depth, part in enumerate((folder.resolve().name, *folders)):
        if _TOOL_FOLDER.fullmatch(part) or part.endswith("Solo.out"):
            return _name(Path(*folders[:depth], "matrix.mtx"))
    if [other for other in samples if other.parent == path.parent and ending(other) == ".loom"] == [
        path
    ]:
        return _name(Path(*folders, "matrix.mtx"))
    return None


def _is_entered(folder: Path) -> bool:
    is_solos = folder.name in _OTHER_SOLO_COUNTS and (folder / "raw").is_dir()
    return not (is_solos or _NOT_ENTERED.fullmatch(folder.name) or is_zarr(folder))


def _walk(
    folder: Path, is_sample: Callable[[Path], bool], depth: int
) -> Iterator[tuple[Path, bool]]:
    """Each sample, and each file or whole folder that is none."""
    for path in sorted(folder.iterdir()):
        if _HIDDEN.fullmatch(path.name):
            continue
        if is_sample(path):
            yield path, True
            continue
        # A link to a folder above would find every sample again.
        enter = path.is_dir() and not folder.resolve().is_relative_to(path.resolve())
        enter = enter and depth > 0 and _is_entered(path)
        inside = list(_walk(path, is_sample, depth - 1)) if enter else []
        yield from inside if any(found for _, found in inside) else [(path, False)]


def _name(relative: Path) -> _Name:
    *folders, last = relative.parts
    if ending(relative) == ".mtx":
        before, _, after = name_parts(relative)
        last = "" if _VENDORS.match(last) else before.rstrip("._-") + after
    elif not last.endswith("Solo.out"):
        last = re.sub(
            r"\.(h5|hdf5|h5ad|h5mu|loom|zarr|(csv|tsv|txt|tab)(\.gz)?)$", "", last, flags=re.I
        )
    parts = [*(part for part in folders if not _TOOL_FOLDER.fullmatch(part)), last]
    *above, own = (_TOOL_WORDS.sub("", part).strip("._- ") for part in parts)
    return tuple(filter(None, above if own in above else [*above, own]))
