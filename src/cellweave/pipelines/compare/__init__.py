"""The ``compare`` pipeline."""
