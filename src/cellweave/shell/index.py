"""``index.html``: an output folder's reports, each with its verdict."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellweave.io.atomic import remove_abandoned, replacing
from cellweave.shell.provenance import RUN_FILE, Provenance
from cellweave.shell.summaries import own_summaries

logger = logging.getLogger(__name__)

_INDEX = "index.html"
_MARKER = '<meta name="generator" content="cellweave index, rewritten by each run">'
_MODELS = ["hvae", "supervised", "velocity", "splice_vae"]
_ORDER = ["preprocess", *_MODELS, "compare", *(f"{name}_predict" for name in _MODELS)]


def own_index(output: Path) -> Path | None:
    """The folder's index, unless there is none or it is the user's."""
    path = output / _INDEX
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return path if _MARKER.encode() in file.read(1000) else None
    return None


def update_index(output: Path, outdated: Path) -> None:
    """``output`` must be locked. The results matter more, so a fault here only warns."""
    path, own = output / _INDEX, own_index(output)
    try:
        remove_abandoned(output, _INDEX)
        if not own and (path.exists() or path.is_symlink()):
            return
        if page := _render(output, outdated):
            with replacing(path) as temporary:
                temporary.write_text(page, encoding="utf-8", errors="replace")
            return
    except Exception as error:
        logger.warning("%s could not be written: %s", path, error)
    # No index is better than one that shows earlier verdicts.
    if own:
        with suppress(OSError):
            own.unlink()


def _render(output: Path, outdated: Path) -> str | None:
    current, earlier = sorted(_reports(output), key=_rank), sorted(_reports(outdated))
    if not current:
        return None
    # Plotly is slow to import, and commands that write no results do without it.
    from cellweave.report.page import TEMPLATES
    from cellweave.report.reading import verdict_of

    def entry(report: Path) -> dict[str, Any]:
        return {
            "name": report.parent.name,
            "link": report.relative_to(output).as_posix(),
            "verdict": verdict_of(report.read_text(encoding="utf-8", errors="replace")),
        }

    return TEMPLATES.get_template(_INDEX).render(
        title="reports",
        marker=_MARKER,
        source=Provenance.read(current[0].parent).input,
        summaries=[path.name for path in own_summaries(output)],
        current=list(map(entry, current)),
        outdated=list(map(entry, earlier)),
    )


def _reports(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*/report.html") if path.with_name(RUN_FILE).exists()]


def _rank(report: Path) -> tuple[int, bool, str]:
    """Pipeline order, with each cleanup after the embedding that it cleaned."""
    name = report.parent.name
    source = "hvae" if name in ("cleanup", "rename") else name.removeprefix("cleanup_")
    return _ORDER.index(source) if source in _ORDER else len(_ORDER), source != name, name
