supervised.reference:
  type: cellweave.shell.datasets.earlier.StoredModelDataset
  filepath: ${globals:stored_classifier}
  pipeline: supervised
  metadata: {kedro-viz: {layer: input}}
supervised.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/supervised/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}
supervised.evaluation:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:output}/supervised/evaluation.npz
  metadata: {kedro-viz: {layer: model}}
supervised.model:
  type: cellweave.shell.datasets.results.CheckpointDataset
  filepath: ${globals:output}/supervised/model.safetensors
  metadata: {kedro-viz: {layer: model}}
supervised.history:
  type: cellweave.shell.datasets.results.HistoryDataset
  filepath: ${globals:output}/supervised/history.csv
  metadata: {kedro-viz: {layer: model}}
supervised.embedding:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:output}/supervised/embedding.npz
  metadata: {kedro-viz: {layer: results}}
supervised.predictions:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/supervised/predictions.csv
  metadata: {kedro-viz: {layer: results}}
supervised.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:output}/supervised/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
supervised.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:output}/supervised/metrics.json
  metadata: {kedro-viz: {layer: reports}}
supervised.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:output}/supervised/report.html
  metadata: {kedro-viz: {layer: reports}}
supervised.input: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
supervised.labels: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: results}}}
