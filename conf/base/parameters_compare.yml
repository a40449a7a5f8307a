compare:
  control: null     # the condition that the others are set against; one named like control if null
  covariates: null  # obs columns to adjust for, such as the donor of paired samples
  numeric: null     # more of those, taken as numbers even if they are whole and repeat
  min_cells: 3      # of a group, for a sample's genes to be tested in it
  fdr: 0.05         # what the report counts as a change
  junctions: false  # the input is junction reads; an h5ad with var["event_id"] is known without it
