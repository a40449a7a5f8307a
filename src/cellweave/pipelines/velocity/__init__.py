"""The velocity pipeline."""
