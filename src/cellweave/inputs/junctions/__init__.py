"""Junction reads: their formats, checks and events."""
