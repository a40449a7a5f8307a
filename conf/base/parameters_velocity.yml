# preset=published replaces some of these values. Values in conf/local or --params replace both.
velocity:
  # Cells
  spliced_layer: null       # a layer's name, or X; spliced or mature if null
  unspliced_layer: null     # unspliced or nascent if null
  embedding: null           # an obsm key to find neighbours in; X_hvae also looks in output
  basis: null               # the obsm key of the map; X_umap, X_tsne or a new UMAP if null
  transitions: null         # known ones, as in "Stem>Progenitor;Progenitor>Neuron"; uns["transitions"] if null
  fates: true               # end states, fate probabilities and drivers, if CellRank is installed
  n_samples: 50             # posterior draws for each cell

  # What you know of the direction
  root: null                # the label of the cells that come first
  time_key: null            # an obs column of stages or days

  # Moments and genes
  min_shared_counts: 20.0   # leave out genes with fewer counts in the cells that have both forms
  n_top_genes: 2000         # variable genes to consider; all if null
  n_pcs: 30
  n_neighbors: null         # the cell itself counted; a tenth of the cells, 5 to 30, if null
  min_r2: 0.01              # keep genes whose steady-state fit is better than this
  min_correlation: 0.3      # and those whose two layers correlate more than this

  # Model
  formulation: cellweave    # or published: a Dirichlet over states, drawn apart for the two layers
  n_hidden: 64
  n_latent: 10
  n_layers: 1
  dropout_rate: 0.0
  gamma_init_data: true     # start degradation rates from the steady-state fit
  linear_decoder: false     # gives loadings
  time_dep_transcription_rate: false
  t_max: 20.0

  # Training
  epochs: null              # replaces the step budget
  max_steps: null           # 54 × cells^0.25, and at least 400, if null
  batch_size: 128
  learning_rate: 0.01
  weight_decay: 0.01
  gradient_clip: 10.0
  validation_fraction: 0.05 # at most 1,024 cells
  early_stopping: true
  patience: 45              # checks without a better held-out loss
  kl_warmup_epochs: null    # 70% of training if null
  flow_weight: 1.0          # pull of each gene towards the direction that all genes share
  penalty_scale: 0.2        # pull of the switch towards the highest cells, during the warm-up
  dirichlet_concentration: 0.25  # of the published formulation's prior
