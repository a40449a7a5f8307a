"""The velocity_predict pipeline."""
