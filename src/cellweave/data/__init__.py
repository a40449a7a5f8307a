"""What the methods work on: counts in memory or on disk, genes, and the cells' columns."""
