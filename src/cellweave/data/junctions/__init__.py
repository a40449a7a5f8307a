"""Junction reads, and their grouping into events."""
