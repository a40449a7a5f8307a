hvae_predict.reference:
  type: cellweave.shell.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: hvae
  metadata: {kedro-viz: {layer: input}}
hvae_predict.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.query}/hvae_predict/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}
hvae_predict.embedding:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:outputs.query}/hvae_predict/embedding.npz
  metadata: {kedro-viz: {layer: results}}
hvae_predict.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:outputs.query}/hvae_predict/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
hvae_predict.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.query}/hvae_predict/metrics.json
  metadata: {kedro-viz: {layer: reports}}
hvae_predict.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.query}/hvae_predict/report.html
  metadata: {kedro-viz: {layer: reports}}
hvae_predict.input: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
hvae_predict.mapping: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: results}}}
