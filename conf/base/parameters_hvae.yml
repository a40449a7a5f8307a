# A preset replaces these values. Values in conf/local or --params replace both.
hvae:
  # The model
  formulation: cellweave    # or published: scRefine's loss scale, library, priors and marker targets
  latent_dim: 40
  hidden_dim: 128
  n_layers: 1               # blocks in each encoder and in the decoder
  dropout: 0.0              # of the encoder's hidden units
  input_depth: 2000.0       # the encoder reads log(1 + counts scaled to this total)
  input_dropout: 0.3        # of the encoder's genes
  likelihood: nb            # or zinb
  dispersion: gene          # or gene-cell: shape and zero inflation also vary by cell
  alignment: tested         # or assumed: mix the batches with no test of what they share
  categorical_covariate_keys: null  # obs columns of other nuisances, such as the chemistry
  continuous_covariate_keys: null   # numeric ones, such as qc_mito_fraction
  batch_offsets: true       # give each batch its own level for each gene in the decoder
  encode_covariates: true   # give the encoder the batch embedding
  decoder_covariates: false # give the decoder's hidden layers the batch embedding
  prior_components: 32      # of the mixture over z; one for each batch if null
  shared_base_prior: true   # components are a shared base plus a deviation, or independent
  use_gene_contrastive: true  # the NT-Xent marker head, or the one that predicts binned markers

  # The loss
  reconstruction_weight: 1.0
  kl_weight: 0.15           # at the start
  kl_weight_max: 1.6        # after the warm-up
  kl_warmup_epochs: null    # 30% of the steps if null
  library_kl: batch         # or marginalized, or original
  mmd_weight: 0.0           # between q(z) and the prior; annealed with the KL
  batch_mmd_weight: 220.0   # between batches; times their entropy in bits, up to 3
  gene_factor: 10.0         # of the marker head
  temperature: 0.5          # of the NT-Xent head
  gene_contrastive_cross_batch_only: false  # pair cells only with other batches' cells

  # Training
  epochs: null              # replaces the step budget
  max_steps: null           # the step budget; 20 × cells^0.4, and at least 300, if null
  batch_size: 256
  sampler: shuffle          # or domain: 70% of each minibatch from one batch
  learning_rate: 0.003
  muon_factor: 1.5          # the layers' rate with Muon, in learning rates; 0 leaves them to Adam
  lr_schedule: cosine       # or halving, every 7 epochs
  weight_decay: 0.01
  gradient_clip: 100.0      # largest gradient norm
  validation_fraction: 0.05 # cells held out, at most 1,024; 0 turns early stopping off
  patience: 8               # checks with no gain before stopping
