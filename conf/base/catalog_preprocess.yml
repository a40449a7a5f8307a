preprocess.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:output}/preprocess/cells.h5ad
  metadata: {kedro-viz: {layer: prepared}}
preprocess.query:
  type: cellweave.shell.datasets.results.QueryDataset
  filepath: ${globals:output}/preprocess/query.h5ad
  metadata: {kedro-viz: {layer: prepared}}
preprocess.dropped_cells:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/preprocess/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}
preprocess.dropped_genes:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/preprocess/dropped_genes.csv
  metadata: {kedro-viz: {layer: prepared}}
preprocess.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:output}/preprocess/metrics.json
  metadata: {kedro-viz: {layer: reports}}
preprocess.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:output}/preprocess/report.html
  metadata: {kedro-viz: {layer: reports}}
