"""Neighbours, clusters and 2-D maps."""
