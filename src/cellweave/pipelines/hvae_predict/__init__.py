"""The ``hvae_predict`` pipeline."""
