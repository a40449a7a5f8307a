"""Aligners' junction counts."""
