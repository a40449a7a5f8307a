"""Layers, likelihoods and divergences."""
