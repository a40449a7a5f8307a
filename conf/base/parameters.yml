input: null          # a file, a folder or a sample sheet; simulated demo data if null
output: null         # folder for results; data/runs/<input's name>-<hash of its path> if null
overwrite: false     # use an output folder that holds another input's results
reference: null      # an earlier output folder, for the predict pipelines and to name clusters
batch_key: null      # obs column of batches; "batch" if null; none for one batch
label_key: null      # obs column of cell types; "label", if there is one, when null
sample_key: null     # obs column of biological replicates, and for cleanup, of captures; the batches if null
condition_key: null  # obs column of the biology under study, which compare tests and hvae keeps
counts_layer: null   # X, raw or a layer's name; found if null
cell_table: null     # a CSV or TSV of batches and labels by cell name
markers: null        # a file of marker genes; the default panel if null
type_markers: null   # a table of type and gene, to name clusters by; a small built-in panel if null
cluster_names: null  # a table of cluster and name, for the rename pipeline
gene_sets: null      # a GMT file, for compare
preset: null         # contrastive (or 1), classifier (or 2), published; cellweave's defaults if null
seed: 42
device: auto         # auto, cpu, cuda, cuda:<number> or mps
devices: 1           # GPUs (or CPU processes) of this machine that share each minibatch
