"""The preprocess pipeline."""
