# The inputs. Each pipeline's own datasets are in catalog_<pipeline>.yml.
# Every parameter is a global. `outputs` is `output`, or without one, each kind of demo's folder.

counts:
  type: cellweave.shell.datasets.sources.CountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}
new_counts:
  type: cellweave.shell.datasets.sources.CountsDataset
  filepath: ${globals:input}
  is_query: true
  metadata: {kedro-viz: {layer: input}}
splicing_counts:
  type: cellweave.shell.datasets.sources.SplicingCountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}
new_splicing_counts:
  type: cellweave.shell.datasets.sources.SplicingCountsDataset
  filepath: ${globals:input}
  is_query: true
  metadata: {kedro-viz: {layer: input}}
junctions:
  type: cellweave.shell.datasets.sources.JunctionsDataset
  filepath: ${globals:input}
  counts_layer: ${globals:counts_layer}
  metadata: {kedro-viz: {layer: input}}
new_junctions:
  type: cellweave.shell.datasets.sources.JunctionsDataset
  filepath: ${globals:input}
  counts_layer: ${globals:counts_layer}
  is_query: true
  metadata: {kedro-viz: {layer: input}}
gene_counts:
  type: cellweave.shell.datasets.sources.GeneCountsDataset
  filepath: ${globals:splice_vae.expression}
  junctions: ${globals:input}
  metadata: {kedro-viz: {layer: input}}
new_gene_counts:
  type: cellweave.shell.datasets.sources.GeneCountsDataset
  filepath: ${globals:splice_vae_predict.expression}
  junctions: ${globals:input}
  metadata: {kedro-viz: {layer: input}}
study:
  type: cellweave.shell.datasets.study.StudyDataset
  filepath: ${globals:input}
  output: ${globals:outputs.study}
  layer: ${globals:counts_layer}
  junctions: ${globals:compare.junctions}
  metadata: {kedro-viz: {layer: input}}
gene_set_file:
  type: cellweave.shell.datasets.study.GeneSetsDataset
  filepath: ${globals:gene_sets}
  metadata: {kedro-viz: {layer: input}}
cell_table:
  type: cellweave.shell.datasets.sources.CellTableDataset
  filepath: ${globals:cell_table}
  metadata: {kedro-viz: {layer: input}}
marker_panel:
  type: cellweave.shell.datasets.sources.MarkerDataset
  filepath: ${globals:markers}
  metadata: {kedro-viz: {layer: input}}
type_markers:
  type: cellweave.shell.datasets.sources.TypeMarkersDataset
  filepath: ${globals:type_markers}
  metadata: {kedro-viz: {layer: input}}
cluster_names:
  type: cellweave.shell.datasets.sources.ClusterNamesDataset
  filepath: ${globals:cluster_names}
  clusters: ${globals:output}/${globals:cleanup_folder}/confidence.npz
  metadata: {kedro-viz: {layer: input}}

# What passes between a pipeline's nodes is shared, since a copy would double the count matrix.
"{pipeline}.{thing}": {type: MemoryDataset, copy_mode: assign}
