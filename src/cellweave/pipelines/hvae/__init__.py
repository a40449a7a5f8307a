"""The hvae pipeline."""
