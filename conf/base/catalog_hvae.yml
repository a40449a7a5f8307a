hvae.model:
  type: cellweave.shell.datasets.results.CheckpointDataset
  filepath: ${globals:output}/hvae/model.safetensors
  metadata: {kedro-viz: {layer: model}}
hvae.history:
  type: cellweave.shell.datasets.results.HistoryDataset
  filepath: ${globals:output}/hvae/history.csv
  metadata: {kedro-viz: {layer: model}}
hvae.embedding:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:output}/hvae/embedding.npz
  metadata: {kedro-viz: {layer: results}}
hvae.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:output}/hvae/cells.h5ad
  compressed: true
  metadata: {kedro-viz: {layer: results}}
hvae.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:output}/hvae/metrics.json
  metadata: {kedro-viz: {layer: reports}}
hvae.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:output}/hvae/report.html
  metadata: {kedro-viz: {layer: reports}}
