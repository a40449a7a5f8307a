"""Gene counts, one format a module."""
