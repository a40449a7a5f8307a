"""The ``supervised`` pipeline."""
