"""A report: one HTML file that opens with a verdict and works offline."""

import logging
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from cellweave.report.figures import training_curves
from cellweave.report.verdict import Verdict

logger = logging.getLogger(__name__)

TEMPLATES = Environment(loader=PackageLoader("cellweave.report", "."), autoescape=True)


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    table: pd.DataFrame | None = None
    figures: list[Figure] = field(default_factory=list)
    columns: int = 1


def training_section(
    training: dict[str, Any], history: pd.DataFrame, terms: dict[str, str]
) -> Section:
    about = "{steps:,} steps took {seconds:.1f} s on {device}.".format(**training)
    return Section("Training", [about], figures=[training_curves(history, terms)])


def render_page(
    pipeline: str, source: str | None, verdict: Verdict, sections: list[Section]
) -> str:
    """``source`` is the input's path, or None for demo data. All text is escaped."""
    logger.info("%s %s", verdict.headline, verdict.detail)
    return TEMPLATES.get_template("page.html").render(
        title=pipeline, source=source, verdict=verdict, sections=sections, plotly=get_plotlyjs()
    )
