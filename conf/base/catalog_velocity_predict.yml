velocity_predict.reference:
  type: cellweave.shell.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: velocity
  metadata: {kedro-viz: {layer: input}}
velocity_predict.smoothing_embedding:
  type: cellweave.shell.datasets.earlier.OptionalEmbeddingDataset
  filepath: ${globals:outputs.velocity-query}/hvae_predict/embedding.npz
  wanted: ${globals:velocity_predict.embedding}
  metadata: {kedro-viz: {layer: input}}
velocity_predict.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.velocity-query}/velocity_predict/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}
velocity_predict.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:outputs.velocity-query}/velocity_predict/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
velocity_predict.permutation_scores:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.velocity-query}/velocity_predict/permutation_scores.csv
  metadata: {kedro-viz: {layer: reports}}
velocity_predict.drivers:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.velocity-query}/velocity_predict/drivers.csv
  metadata: {kedro-viz: {layer: results}}
velocity_predict.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.velocity-query}/velocity_predict/metrics.json
  metadata: {kedro-viz: {layer: reports}}
velocity_predict.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.velocity-query}/velocity_predict/report.html
  metadata: {kedro-viz: {layer: reports}}
velocity_predict.input: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
