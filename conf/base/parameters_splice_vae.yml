# preset=published replaces some of these values. Values in conf/local or --params replace both.
splice_vae:
  # Junctions, where the input has no events yet. Reads are summed over cells.
  min_intron_length: 20
  max_intron_length: 500000
  min_junction_reads: 10
  min_junction_cells: 2
  min_junction_share: 0.01          # of its event's reads

  categorical_covariate_keys: null  # obs columns, besides the batch
  continuous_covariate_keys: null
  write_psi: true                   # psi.h5ad takes 4 bytes for each cell and junction

  # Model
  splice_likelihood: dirichlet_multinomial  # or binomial, beta_binomial
  learn_concentration: true
  concentration: 3.0                # its fixed or starting value
  concentration_per_event: true
  latent_dim: 10
  latent_distribution: normal       # or ln, whose latent space is a simplex
  code_dim: 16                      # of each junction's embedding
  h_hidden_dim: 64
  encoder_hidden_dim: 128
  encoder_n_layers: 2
  dropout_rate: 0.1
  encoder: knots                    # or pairs, which runs h on every observed pair
  max_nobs: -1                      # pairs that h takes at a time under encoder=pairs; all if negative
  pool_mode: mean                   # or sum
  half_weight_reads: 1.0            # an event with this many reads counts half in the encoder
  initialize_embeddings_from_pca: true
  svd_shortcut: true                # add the cell's place in that SVD to its posterior mean
  align_batches: true               # take a batch's shift out of the latent space, if two states share it
  encode_covariates: false
  deeply_inject_covariates: true    # give the covariates to the decoder

  # With gene counts, the joint model
  expression: null                  # a file of them; an h5mu input's own if null, and none ignores those
  n_top_genes: 2000
  modality_weights: precision       # or equal, universal, cell, concatenate
  modality_penalty: teacher         # or Jeffreys, MMD, None
  encode_coverage: true             # the splicing encoder also sees how many reads each event has

  # Training
  max_epochs: null                  # replaces the step budget
  max_steps: null                   # 16.7 × cells^0.4, at least 200, and twice that with genes, if null
  batch_size: 32
  lr: 0.005
  lr_schedule: cosine               # or constant
  weight_decay: 0.01
  eps: 1.0e-8
  hidden_share: 0.5                 # of a cell's events that the encoder does not see in a step
  reserved_share: 0.04              # of events kept out of training, to choose the decoder's scale
  ridge: 30.0                       # precision of the prior on the decoder's loadings
  kl_weight: 1.0
  n_steps_kl_warmup: null           # beats the next; 30% of training if both are null
  n_epochs_kl_warmup: null
  train_size: null                  # share of the cells; all that are not held out if null
  validation_size: null             # the rest if null. The next four need held-out cells
  shuffle_set_split: true
  early_stopping: true
  early_stopping_patience: 45       # checks
  save_best: true
  check_val_every_n_epoch: null     # 1 if null
  reduce_lr_on_plateau: false
  lr_factor: 0.6
  lr_patience: 30
  lr_threshold: 0.0
  lr_min: 0.0
