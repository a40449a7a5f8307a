"""Kedro pipelines: wiring, and thin nodes over the methods."""
