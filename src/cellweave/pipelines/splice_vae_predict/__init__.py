"""The splice_vae_predict pipeline."""
