"""The kinds of preview, which Kedro-Viz tells apart by the name of ``preview``'s return type."""

from typing import NewType

JSONPreview = NewType("JSONPreview", str)
PlotlyPreview = NewType("PlotlyPreview", dict)
TablePreview = NewType("TablePreview", dict)
