"""Neighbours and 2-D maps."""
