"""The ``supervised_predict`` pipeline."""
