"""The ``cleanup`` pipeline."""
