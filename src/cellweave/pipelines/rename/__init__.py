"""The ``rename`` pipeline."""
