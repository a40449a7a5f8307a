# The config loader supplies the globals input, markers and output from the parameters.

counts:
  type: cellweave.datasets.sources.CountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}

marker_panel:
  type: cellweave.datasets.sources.MarkerDataset
  filepath: ${globals:markers}
  metadata: {kedro-viz: {layer: input}}

preprocess_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/preprocess/cells.h5ad
  metadata: {kedro-viz: {layer: prepared}}

preprocess_query:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/preprocess/query.h5ad
  metadata: {kedro-viz: {layer: prepared}}

preprocess_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/preprocess/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

preprocess_dropped_genes:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/preprocess/dropped_genes.csv
  metadata: {kedro-viz: {layer: prepared}}

hvae_model:
  type: cellweave.datasets.results.CheckpointDataset
  filepath: ${globals:output}/hvae/model.safetensors
  metadata: {kedro-viz: {layer: model}}

hvae_history:
  type: cellweave.datasets.results.HistoryDataset
  filepath: ${globals:output}/hvae/history.csv
  metadata: {kedro-viz: {layer: model}}

hvae_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/hvae/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

hvae_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/hvae/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

preprocess_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/preprocess/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

preprocess_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/preprocess/report.html
  metadata: {kedro-viz: {layer: reporting}}

hvae_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/hvae/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

hvae_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/hvae/report.html
  metadata: {kedro-viz: {layer: reporting}}

# What passes between nodes is shared, since a copy would double the count matrix.
"{in_memory}":
  type: MemoryDataset
  copy_mode: assign
