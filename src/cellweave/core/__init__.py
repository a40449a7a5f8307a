"""Errors, limits and the base of all options."""
