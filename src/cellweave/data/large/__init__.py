"""Matrices that are sized up before they are loaded, read in chunks, or left on disk."""
