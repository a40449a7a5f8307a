supervised_predict.reference:
  type: cellweave.shell.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: supervised
  metadata: {kedro-viz: {layer: input}}
supervised_predict.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.query}/supervised_predict/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}
supervised_predict.embedding:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:outputs.query}/supervised_predict/embedding.npz
  metadata: {kedro-viz: {layer: results}}
supervised_predict.predictions:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.query}/supervised_predict/predictions.csv
  metadata: {kedro-viz: {layer: results}}
supervised_predict.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:outputs.query}/supervised_predict/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
supervised_predict.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.query}/supervised_predict/metrics.json
  metadata: {kedro-viz: {layer: reports}}
supervised_predict.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.query}/supervised_predict/report.html
  metadata: {kedro-viz: {layer: reports}}
supervised_predict.input: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
supervised_predict.labels: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: results}}}
