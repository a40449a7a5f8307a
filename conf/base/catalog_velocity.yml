velocity.smoothing_embedding:
  type: cellweave.shell.datasets.earlier.OptionalEmbeddingDataset
  filepath: ${globals:outputs.velocity}/hvae/embedding.npz
  wanted: ${globals:velocity.embedding}
  metadata: {kedro-viz: {layer: input}}
velocity.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.velocity}/velocity/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}
velocity.dropped_genes:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.velocity}/velocity/dropped_genes.csv
  metadata: {kedro-viz: {layer: prepared}}
velocity.model:
  type: cellweave.shell.datasets.results.CheckpointDataset
  filepath: ${globals:outputs.velocity}/velocity/model.safetensors
  metadata: {kedro-viz: {layer: model}}
velocity.history:
  type: cellweave.shell.datasets.results.HistoryDataset
  filepath: ${globals:outputs.velocity}/velocity/history.csv
  metadata: {kedro-viz: {layer: model}}
velocity.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:outputs.velocity}/velocity/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
velocity.permutation_scores:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.velocity}/velocity/permutation_scores.csv
  metadata: {kedro-viz: {layer: reports}}
velocity.drivers:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.velocity}/velocity/drivers.csv
  metadata: {kedro-viz: {layer: results}}
velocity.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.velocity}/velocity/metrics.json
  metadata: {kedro-viz: {layer: reports}}
velocity.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.velocity}/velocity/report.html
  metadata: {kedro-viz: {layer: reports}}
velocity.moments: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
