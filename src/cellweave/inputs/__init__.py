"""Reading and checking what users bring."""
