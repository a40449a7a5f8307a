"""Benchmarks beside the peers. Run them from the project's root, on a quiet machine."""
