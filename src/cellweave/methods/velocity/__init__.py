"""RNA velocity from spliced and unspliced counts."""
