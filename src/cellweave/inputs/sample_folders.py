"""Finding the samples in a folder, by what is left of each path without the aligner's own words."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cellweave.errors import InputError
from cellweave.inputs.anndata_stores import is_zarr
from cellweave.inputs.mtx import companions, name_parts
from cellweave.inputs.unreadable import ending

_DEPTH = 6
_HIDDEN = re.compile(r"\..*|__MACOSX")
# Working files, which hold copies of the matrices; and STARsolo's counts of other things.
_NOT_ENTERED = re.compile(r"SC_\w+_CS|analysis|.*_STAR(pass1|genome|tmp)|SJ|Transcript3p")
_TOOL_FOLDER = re.compile(r"outs|per_sample_outs|multi|count|Gene(Full\w*)?|[Vv]elocyto")
_TOOL_WORDS = re.compile(
    r"((sample_)?(filtered|raw)_)?(feature|gene|probe)_bc(_matri(x|ces)(_h5|_mex)?)?"
    r"|Solo\.out$|(^|[._-])(filtered|unfiltered|raw)(?=[._-]*$)"
)
_RAW = re.compile(r"(^|[._-])(raw|unfiltered)([._-]|$)")
_Name = tuple[str, ...]


@dataclass(frozen=True)
class FolderContents:
    """Each sample's forms, such as filtered and raw, the nearest first; and everything else."""

    samples: dict[str, list[Path]]
    others: list[Path]


def is_raw(path: Path) -> bool:
    """Whether a matrix is named as those are that include empty droplets."""
    in_raw_folder = ending(path) == ".mtx" and _RAW.search(path.absolute().parent.name)
    return bool(in_raw_folder or _RAW.search(path.name))


def find_samples(folder: Path, is_sample: Callable[[Path], bool]) -> FolderContents:
    entries = list(_walk(folder, is_sample, _DEPTH))
    names = {path: _name(path.relative_to(folder)) for path, found in entries if found}
    # What lies within a sample's folder, such as a loom file, is another form of that sample.
    owners = {name for path, name in names.items() if not is_raw(path)}
    groups: dict[_Name, list[Path]] = {}
    for path, name in sorted(names.items(), key=lambda item: len(item[1])):
        owner = next((name[:n] for n in range(len(name)) if name[:n] in owners), name)
        groups.setdefault(owner, []).append(path)

    lists = {file for path in names if ending(path) == ".mtx" for file in companions(path).values()}
    others = [path for path, found in entries if not found and path not in lists]
    samples: dict[str, list[Path]] = {}
    for name, paths in sorted(groups.items()):
        if any(other != name and other[: len(name)] == name for other in groups):
            # The raw matrix of a pool, beside the samples that it was split into.
            others += paths
        elif samples.setdefault(key := "_".join(name) or folder.resolve().name, paths) != paths:
            raise InputError(
                f"{samples[key][0]} and {paths[0]} are both sample {key!r}. Rename one of them."
            )
    return FolderContents(samples, others)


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
        enter = enter and depth > 0 and not _NOT_ENTERED.fullmatch(path.name) and not is_zarr(path)
        inside = list(_walk(path, is_sample, depth - 1)) if enter else []
        yield from inside if any(found for _, found in inside) else [(path, False)]


def _name(relative: Path) -> _Name:
    *folders, last = relative.parts
    if ending(relative) == ".mtx":
        before, _, after = name_parts(relative)
        last = before.rstrip("._-") + after
    elif not last.endswith("Solo.out"):
        last = re.sub(r"\.(h5|hdf5|h5ad|h5mu|loom|zarr)$", "", last, flags=re.I)
    parts = [*(part for part in folders if not _TOOL_FOLDER.fullmatch(part)), last]
    words = (_TOOL_WORDS.sub("", part).strip("._- ") for part in parts)
    return tuple(dict.fromkeys(filter(None, words)))
