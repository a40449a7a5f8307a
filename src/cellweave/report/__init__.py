"""The report page and its common figures."""
