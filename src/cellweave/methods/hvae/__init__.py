"""The hierarchical VAE that removes batch effects."""
