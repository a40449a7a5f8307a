"""Kedro datasets for cellweave's inputs and results."""
