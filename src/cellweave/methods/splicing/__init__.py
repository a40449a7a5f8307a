"""Splicing states from junction reads."""
