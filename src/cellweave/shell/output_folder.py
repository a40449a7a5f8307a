"""The output folder: a run's results appear together, and never beside ones that they outdate."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from cellweave.core.errors import InputError
from cellweave.io.atomic import remove_abandoned, replacing
from cellweave.shell.index import update_index
from cellweave.shell.provenance import OUTDATED, RUN_FILE, WORK, Provenance
from cellweave.shell.report_links import add_links
from cellweave.shell.summaries import withdraw_summaries

logger = logging.getLogger(__name__)


@contextmanager
def locked(output: Path) -> Iterator[None]:
    try:
        (output / WORK).mkdir(parents=True, exist_ok=True)
        lock = FileLock(output / WORK / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {output}. Wait, or change output.") from None
    except OSError as error:
        raise InputError(f"The output folder {output} cannot be written: {error}") from None
    with lock:
        remove_abandoned(output / WORK)
        _publish(output)  # completes what a killed run began
        yield


@contextmanager
def staged_results(
    output: Path, planned: dict[str, Provenance], kept: Iterable[Path] = (), *, overwrite: bool
) -> Iterator[Path]:
    """Yield a folder for the planned pipelines' results, which replace the old ones on success.

    ``output`` must be ``locked``. The ``kept`` files of the old results join the new.
    """
    staging = output / WORK / "staging"
    if not overwrite:
        _refuse_foreign_results(output, planned)
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        yield staging
        for path in kept:
            with replacing(staging / path.relative_to(output)) as copy:
                shutil.copy2(path, copy)
        for name, provenance in planned.items():
            (staging / name).mkdir(exist_ok=True)
            add_links(staging / name, provenance, planned)
            provenance.write(staging / name)
        staging.rename(output / WORK / "complete")
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _publish(output)


def finish_publishing(output: Path) -> None:
    """Before reading results: a run may have been killed while it moved them into place."""
    if (output / WORK / "complete").exists():
        with locked(output):
            pass


def results_in(folder: Path) -> dict[str, Provenance]:
    return {path.parent.name: Provenance.read(path.parent) for path in folder.glob(f"*/{RUN_FILE}")}


def _refuse_foreign_results(output: Path, planned: dict[str, Provenance]) -> None:
    cure = f"Choose another output, or set overwrite=true to move them to {output / OUTDATED}."
    existing = results_in(output)
    for name, new in planned.items():
        if name not in existing and (output / name).exists():
            raise InputError(f"{output / name} holds files that cellweave did not write. {cure}")
        for old in existing.values():
            if not old.has_input_of(new):
                source = old.input or "the demo data"
                raise InputError(f"{output} holds the results of another input, {source}. {cure}")


def _publish(output: Path) -> None:
    """Move complete results into place. After a kill, calling this again finishes the move."""
    complete = output / WORK / "complete"
    replaced = output / WORK / "replaced"
    new, old = results_in(complete), results_in(output)
    for edited in withdraw_summaries(output) if new else ():
        _set_aside(edited)
    for name in new.keys() | old.keys():
        if name not in new:
            if old[name].is_outdated_by(new):
                _set_aside(output / name)
        elif name in old and old[name].gives_way_to(new[name], output / name):
            replaced.mkdir(exist_ok=True)
            (output / name).rename(replaced / name)
        elif (output / name).exists():
            _set_aside(output / name)
    for name in new:
        (complete / name).rename(output / name)
    update_index(output, output / OUTDATED)
    for folder in (complete, replaced):
        shutil.rmtree(folder, ignore_errors=True)


def _set_aside(folder: Path) -> None:
    stamp = f"{folder.stem}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (folder.parent / OUTDATED / f"{stamp}-{n}{folder.suffix}" for n in count(1))
    target = next(name for name in names if not name.exists())
    target.parent.mkdir(exist_ok=True)
    folder.rename(target)
    logger.info("The earlier %s results are now in %s", folder.name, target)
