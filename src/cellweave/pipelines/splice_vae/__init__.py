"""The splice_vae pipeline."""
