# A preset replaces these values. Values in conf/local or --params replace both.
cleanup:
  source: hvae       # or another pipeline with an embedding, such as supervised or hvae_predict
  labels: false      # true, or an obs column's name, to use labels in place of clusters
  resolution: null   # of plain Leiden, where higher gives more clusters; if null, evidence chooses
  n_neighbors: null  # of the graph, the cell itself counted; if null, 15, or 50 for plain Leiden
  flavor: igraph     # or leidenalg
  n_iterations: 2    # of Leiden; to convergence if null
  radius: null       # of a plain vote in the standardised t-SNE map; adaptive if null
  cluster_min: 0.2   # a confidence: cells below it are always dropped
  quantil: 0.2       # a share: each cluster's least confident cells are dropped, up to quantil_max
  quantil_max: 0.3   # a confidence: cells that reach it are kept
  damaged: true      # drop cells that are shallow or mitochondrial for cells of their kind
  doublets: true     # drop cells that look like two unlike cells of their capture
  doublet_threshold: 0.8  # the doublet_score from which a cell is dropped
  subcluster: null   # a cluster, suggested name or label to cluster again, on its own variable genes
  no_plots: false    # leave the maps out of the report
