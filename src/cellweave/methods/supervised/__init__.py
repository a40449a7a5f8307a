"""A contrastive encoder and a classifier, learned from cell-type labels."""
