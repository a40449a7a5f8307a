# A preset replaces these values. Values in conf/local or --params replace both.
supervised:
  run_type: nn            # or kmeans, which also scores k-means; or predict, which trains nothing
  test_fraction: 0.2      # of the labelled cells; whole batches if there are three or more
  test_batches: null      # the batches to hold out instead, such as donor1,donor2
  ignore_gene_case: false # let CD3E match Cd3e, for run_type=predict
  no_plots: false         # leave the maps out of the report

  # The model
  genes_per_type: 25      # marker genes to use, and 300 in all at least; all genes if null
  linear_heads: true        # two linear classifiers vote too, and whole clusters are judged as new
  normalise: true         # square roots of proportions, centred; raw counts if false
  hidden_dim: 128         # of the one encoder block; the three published blocks if null
  latent_dim: 32
  dropout: 0.1            # of the hidden units
  input_dropout: 0.3      # of the genes
  input_noise: 0.5        # the size of simulated batch effects, in standard deviations

  # The loss
  temperature: 0.3        # of NT-Xent
  classification_weight: 1.0  # of the classifier's loss on the encoder
  sample_fraction: 1.0    # of each type's cells, to train the encoder on
  class_balance: 0.65     # 0 draws types as often as they occur, and 1 all equally

  # Training
  epochs: null            # replaces the step budget
  max_steps: null         # the step budget; 30 × cells^0.4, and at least 200, if null
  classifier_epochs: null # further epochs for the classifier alone, on all labelled cells
  batch_size: 128
  learning_rate: 0.003
  lr_schedule: cosine     # or constant
  weight_decay: 0.1
