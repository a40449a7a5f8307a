preprocess:
  check_counts: true         # refuse values that look normalised or log-transformed
  min_counts: null           # drop cells with fewer counts; setting it lifts the empty-droplet check
  min_genes: 1               # drop cells with fewer detected genes
  max_mito_fraction: 1.0     # drop cells with a larger share of mitochondrial counts
  min_cells: 1               # leave out genes detected in fewer cells
  n_top_genes: 2000          # variable genes to model, besides the markers; all genes if null
  ignore_marker_case: false  # let CD3E match Cd3e
  query_fraction: 0.0        # share of cells set aside in query.h5ad before genes are chosen
