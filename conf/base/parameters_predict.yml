hvae_predict:
  max_steps: null          # of fitting new batches; 6 × cells^0.4, and at least 40, if null
  ignore_gene_case: false  # let CD3E match Cd3e

supervised_predict:
  ignore_gene_case: false  # let CD3E match Cd3e
  no_plots: false          # leave the maps out of the report

# The first six are as for velocity.
velocity_predict:
  spliced_layer: null
  unspliced_layer: null
  embedding: null
  basis: null
  transitions: null
  fates: true
  n_samples: 50
  ignore_gene_case: false  # let CD3E match Cd3e

splice_vae_predict:
  expression: null         # the new cells' gene counts, for a joint model
  write_psi: true          # psi.h5ad takes 4 bytes for each cell and junction
