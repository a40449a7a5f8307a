"""Clusters of an embedding, each cell's confidence in its cluster, and the filter on it."""
