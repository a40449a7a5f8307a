"""Quality control, the reference split and gene selection."""
