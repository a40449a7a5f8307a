"""What a written report says, for the index and for previews."""

import json
import re
from html import unescape
from typing import Any

from cellweave.report.verdict import Verdict

_VERDICT = re.compile(
    r'<div class="verdict (good|care|mixed|bad)">\s*<strong>(.*?)</strong>\s*<p>(.*?)</p>',
    re.DOTALL,
)
_FIGURE = re.compile(r'Plotly\.newPlot\(\s*"[\w-]+",\s*')


def verdict_of(page: str) -> Verdict | None:
    found: Any = _VERDICT.search(page)
    # Stored reports may call the middle grade "mixed".
    return found and Verdict(found[1].replace("mixed", "care"), *map(unescape, found.groups()[1:]))


def first_figure(page: str) -> dict[str, Any]:
    """Plotly's ``data`` and ``layout``; empty if the page has no figure."""
    if not (call := _FIGURE.search(page, page.rfind("<body>"))):
        return {"data": [], "layout": {}}
    decode = json.JSONDecoder().raw_decode
    data, end = decode(page, call.end())
    return {"data": data, "layout": decode(page, page.index("{", end))[0]}
