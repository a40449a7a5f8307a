"""What a report's node cannot know: the files beside it, the other reports and the settings."""

from collections.abc import Iterable
from pathlib import Path

from cellweave.shell.provenance import Provenance

_START, _END = "<!--links-->", "<!--/links-->"


def add_links(folder: Path, record: Provenance, of_same_run: Iterable[str]) -> None:
    report = folder / "report.html"
    if not report.exists() or _END not in (page := report.read_text(encoding="utf-8")):
        return
    from cellweave.report.page import TEMPLATES

    settings: dict[str, object] = {}
    for name, value in (record.params or {}).items():
        is_group = isinstance(value, dict)
        settings |= {f"{name}.{k}": v for k, v in value.items()} if is_group else {name: value}
    links = TEMPLATES.get_template("links.html").render(
        reports=sorted({*record.fingerprints, *of_same_run} - {folder.name}),
        files=sorted(path.name for path in folder.iterdir() if path != report),
        settings={name: value for name, value in settings.items() if value is not None},
    )
    page = page.partition(_START)[0] + _START + links + _END + page.partition(_END)[2]
    report.write_text(page, encoding="utf-8", errors="replace")
